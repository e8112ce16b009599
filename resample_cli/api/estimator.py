"""`Sampler`, a step for imbalanced-learn pipelines."""

import inspect
from collections.abc import Hashable, Sequence
from contextlib import suppress
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, get_tags

from resample_cli.api.calls import (
    ColumnNames,
    build_table_options,
    export_report,
    get_warnings,
    open_python_run,
    parse_keywords,
    select_keyword_options,
)
from resample_cli.api.continuous import resample_continuous
from resample_cli.api.frames import build_input_table, is_frame
from resample_cli.api.matrices import (
    INPUT_WEIGHT_COLUMN_NAME,
    TARGET_COLUMN_NAME,
    build_resampled_target,
    create_feature_adapter,
    ensure_array,
    split_target_columns,
    take_target_rows,
    to_arrow_column,
)
from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import Table, normalize_column_name
from resample_cli.messages import Parameter
from resample_cli.options.declaration import Arguments, convert_to_strings
from resample_cli.options.run import RESOURCE_OPTIONS
from resample_cli.options.table import TABLE_OPTIONS, WEIGHT_COLUMN_NAME
from resample_cli.pipeline.reports.resample import build_resample_report
from resample_cli.pipeline.resampling import ResampleOptions, resample_table
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.registry import SAMPLER_SPECS
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.syntax import Step, has_weighting_step, parse_chain
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.roles.rules import CONSTANT_REASON, EMPTY_REASON
from resample_cli.utils.text import format_list, quote_text, suggest_names

# The name of each sampler option in a chain, by its Python keyword.
OPTION_NAMES = {name.replace("-", "_"): name for spec in SAMPLER_SPECS for name in spec.options}
SAMPLER_KEYWORDS = select_keyword_options(TABLE_OPTIONS, RESOURCE_OPTIONS)
TABLE_ONLY_PARAMETERS = (
    *("carry", "category", "number", "roles", "by"),
    *("above", "below", "bins", "label_separator"),
)
MAX_DRAWN_SEED = 2**31 - 1  # the bound that scikit-learn uses to draw a seed from a RandomState


class Sampler(BaseEstimator):  # type: ignore[misc]
    """A sampler or chain as a step of an imbalanced-learn `Pipeline`.

    It never splits, since a pipeline passes it only train rows. Every sampler option is a
    parameter, so that a search can vary it. A chain ignores an option that none of its steps has,
    so that one search can also vary `sampler`.

    Args:
        sampler: A sampler's name, or a chain such as `"smote+enn:vote=all"`.
        ratio: The size of the smaller class over that of the larger one, after resampling.
        share: The fraction of each class but the minority that an under-sampler keeps.
        k: The number of neighbors.
        add_weight: Whether to compute weights that restore the class totals.
        infer_roles: If False, every column is continuous, as in imbalanced-learn: there are no
            roles, rounding or constraints.
        seed: The random seed.
        scale: `"standard"` or `"none"`, the feature scaling for distances.
        carry: The columns to pass through and exclude from distances.
        category: The columns to treat as categorical.
        number: The columns to treat as continuous.
        roles: The path of a roles file that overrides the inferred column roles.
        by: The columns within whose values the rows are resampled separately.
        above: A number or a percentile. Values of a numeric `y` above it form a class.
        below: The same, for values below it.
        bins: A number of quantile bins, or bin edges, that discretize a numeric `y`.
        label_separator: The string between the labels in each value of a multilabel `y`.
        jobs: The number of threads. None or -1 uses all cores.
        random_state: An integer or a `RandomState`. If it is set, it replaces `seed`.
        **options: Any other sampler option, such as `m` or `out_step`. None is its default.

    Attributes:
        sample_indices_: For each resampled row, its position in `X` or that of its base row.
        sample_weight_: The weight of each resampled row, or None if there are no weights.
        report_: The JSON report as a dict. It is set only with `infer_roles`.
        n_features_in_: The number of columns in `X`.
        feature_names_in_: The column names of `X`. It is set only if they are all strings.
    """

    _sampling_type = "bypass"  # tells imbalanced-learn's ensembles not to set `sampling_strategy`

    # The defaults for an estimator that version 0.3.0 pickled without these attributes.
    _option_keywords: frozenset[str] = frozenset()  # the names of the `options` given to `__init__`
    infer_roles = True

    def __init__(
        self,
        sampler: str = "smote",
        *,
        ratio: float | None = None,
        share: float | None = None,
        k: int | None = None,
        add_weight: bool = False,
        infer_roles: bool = True,
        seed: int = 0,
        scale: str = "standard",
        carry: ColumnNames = (),
        category: ColumnNames = (),
        number: ColumnNames = (),
        roles: str | Path | None = None,
        by: ColumnNames = (),
        above: float | str | None = None,
        below: float | str | None = None,
        bins: int | Sequence[float] | None = None,
        label_separator: str | None = None,
        jobs: int | None = None,
        random_state: Any = None,
        **options: Any,
    ) -> None:
        self.sampler = sampler
        self.ratio = ratio
        self.share = share
        self.k = k
        self.add_weight = add_weight
        self.infer_roles = infer_roles
        self.seed = seed
        self.scale = scale
        self.carry = carry
        self.category = category
        self.number = number
        self.roles = roles
        self.by = by
        self.above = above
        self.below = below
        self.bins = bins
        self.label_separator = label_separator
        self.jobs = jobs
        self.random_state = random_state
        self._option_keywords = frozenset(options)  # `fit` checks them, as scikit-learn requires
        self.__dict__.update(options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the named parameters and the sampler options that are set. `deep` is unused."""
        keywords = self._option_keywords | (vars(self).keys() & OPTION_NAMES.keys())
        options = {keyword: getattr(self, keyword) for keyword in sorted(keywords)}
        return {**super().get_params(deep), **options}

    def set_params(self, **params: Any) -> Self:
        """Set `params`, which may include any sampler option, and return self."""
        for keyword in params.keys() & OPTION_NAMES.keys():
            setattr(self, keyword, params.pop(keyword))
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Sampler:
        """Resample `X`, `y` and `sample_weight` only to set the attributes, and return self."""
        self._resample_rows(X, y, sample_weight)
        return self

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """Resample `X` and `y`.

        Args:
            X: A pandas or Polars DataFrame, an Arrow table, an array or a sparse matrix.
            y: The labels, a label indicator matrix, or a numeric target.
            sample_weight: The weight of each input row. The result is in `sample_weight_`.

        Returns:
            The resampled `X` and `y`, each in the type of its input.

        Raises:
            ResampleError: If the data or a parameter is invalid, or if the rows have weights that
                the caller would drop.
        """
        needs_weights = has_weighting_step(parse_chain(self.sampler))
        has_weights = needs_weights or self.add_weight or sample_weight is not None
        if has_weights and _is_called_by_imblearn():
            raise UsageError(
                t"The rows of {Parameter('sampler', self.sampler)} have weights, which a pipeline "
                t"would drop. Replace this step and the model with "
                t"resample_cli.ResampledClassifier(model, sampler)."
            )
        if needs_weights and not self.add_weight:
            raise UsageError(
                t"The rows of {Parameter('sampler', self.sampler)} bias a model that is fitted "
                t"without their weights. Pass {Parameter('add_weight', True)} and fit with the "
                t"sampler's sample_weight_, or use "
                t"resample_cli.ResampledClassifier(model, sampler)."
            )
        return self._resample_rows(X, y, sample_weight)

    def _resample_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        """Return the resampled `X` and `y`, and set the fitted attributes."""
        if y is None:  # scikit-learn's estimator checks match this message
            raise UsageError("A sampler requires y to be passed, but the target y is None.")
        X = ensure_array(X)
        names = list(X.column_names if isinstance(X, pa.Table) else getattr(X, "columns", []))
        self._reject_weight_feature(names)
        steps = self._parse_steps()
        arguments = self._parse_parameters(X, has_input_weights=sample_weight is not None)
        for name in ("report_", "feature_names_in_"):  # not every fit sets them
            self.__dict__.pop(name, None)

        resample = self._resample_as_table if self.infer_roles else self._resample_as_matrix
        with open_python_run(arguments):
            X_resampled, y_resampled, rows = resample(X, y, sample_weight, steps, arguments)

        self.n_features_in_ = X.shape[1]
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        self.sample_weight_ = rows.weights
        self.sample_indices_ = rows.source_indices
        return X_resampled, y_resampled

    def _resample_as_table(
        self, X: Any, y: Any, sample_weight: Any, steps: list[Step], arguments: Arguments
    ) -> tuple[Any, Any, SampleSet]:
        """Return `X`, `y` and the rows after `steps`, with inferred roles, and set `report_`."""
        weight_name = WEIGHT_COLUMN_NAME if self.add_weight or has_weighting_step(steps) else None
        adapter = create_feature_adapter(X, any(step.sampler.needs_values for step in steps))
        targets = split_target_columns(y, TARGET_COLUMN_NAME)
        weights = {} if sample_weight is None else {INPUT_WEIGHT_COLUMN_NAME: sample_weight}
        table = _build_table(adapter.to_arrow(), targets | weights, X.shape[0])
        result = resample_table(
            table,
            build_table_options(list(targets), arguments),
            ResampleOptions(steps, weight_name=weight_name, allows_target_sentinels=True),
        )
        if not is_frame(X) and any(step.sampler.needs_features for step in steps):
            _warn_about_ignored_columns(result.train.schema)
        X_resampled = adapter.build_train(result)
        y_resampled = build_resampled_target(y, result, X_resampled)
        report = build_resample_report(result, get_warnings(get_context()), {})
        self.report_ = export_report(report, table)
        return X_resampled, y_resampled, result.resampled

    def _resample_as_matrix(
        self, X: Any, y: Any, sample_weight: Any, steps: list[Step], arguments: Arguments
    ) -> tuple[Any, Any, SampleSet]:
        """Return `X`, `y` and the rows after `steps`, with every column continuous."""
        for name in TABLE_ONLY_PARAMETERS:
            if name in arguments:
                raise UsageError(
                    t"{Parameter(name)} needs {Parameter('infer_roles', True)}. Without it, every "
                    t"column of X is continuous, and y holds one class per row."
                )
        options = build_table_options(TARGET_COLUMN_NAME, arguments)
        X_resampled, rows = resample_continuous(
            X,
            y,
            sample_weight,
            steps,
            seed=options.seed,
            standardize=options.scale == "standard",
            add_weight=bool(self.add_weight),
        )
        return X_resampled, take_target_rows(y, rows.source_indices, X_resampled), rows

    def _reject_weight_feature(self, column_names: Sequence[Hashable]) -> None:
        """Raise `DataError` if `column_names` has a `sample_weight` that no parameter gives a role.

        All of `X` goes on to the model, where weights would leak the class.
        """
        unassigned_names = {normalize_column_name(str(name)) for name in column_names}
        for assigned in (self.carry, self.category, self.number):
            unassigned_names -= set(map(normalize_column_name, convert_to_strings(assigned)))
        if normalize_column_name(WEIGHT_COLUMN_NAME) in unassigned_names:
            raise DataError(
                t"X has a column {WEIGHT_COLUMN_NAME}. If it holds sample weights, remove it from "
                t"X and pass it as {Parameter('sample_weight')}. If it is a feature, name it in "
                t"{Parameter('number')}."
            )

    def _parse_steps(self) -> list[Step]:
        """Return the chain's steps, with each sampler option set if a step accepts it."""
        if unknown_keywords := self._option_keywords - OPTION_NAMES.keys():
            keyword = min(unknown_keywords)
            known_keywords = {*self.get_params(), *OPTION_NAMES} - unknown_keywords
            raise UsageError(
                f"Sampler has no parameter {quote_text(keyword)}. "
                f"{suggest_names(keyword, sorted(known_keywords))}"
            )
        accepted = {name for step in parse_chain(self.sampler) for name in step.sampler.options}
        options = {
            name: convert_to_strings(getattr(self, keyword, None))
            for keyword, name in OPTION_NAMES.items()
            if name in accepted
        }
        return parse_chain(self.sampler, options)

    def _parse_parameters(self, X: Any, has_input_weights: bool) -> Arguments:
        """Return this estimator's table and resource parameters, parsed for a run on all of `X`."""
        parameters = self.get_params()
        keywords = {name: parameters[name] for name in parameters if name in SAMPLER_KEYWORDS}
        keywords["test_size"] = None
        keywords["weight"] = INPUT_WEIGHT_COLUMN_NAME if has_input_weights else None
        if isinstance(self.random_state, Integral):
            keywords["seed"] = self.random_state
        elif self.random_state is not None:
            keywords["seed"] = check_random_state(self.random_state).randint(MAX_DRAWN_SEED)
        return parse_keywords(keywords, SAMPLER_KEYWORDS, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(ImportError):  # imbalanced-learn's tags have extra fields, which it reads
            tags = get_tags(import_module("imblearn").FunctionSampler())
            tags.sampler_tags.sample_indices = True
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = bool(self.infer_roles)
        return tags


def _build_table(features: pa.Table, extra_columns: dict[str, Any], row_count: int) -> Table:
    """Return `features` followed by `extra_columns`, which are array-likes of `row_count` rows."""
    arrays = [to_arrow_column(values, name, row_count) for name, values in extra_columns.items()]
    names = [*features.column_names, *extra_columns]
    return build_input_table(pa.Table.from_arrays([*features.columns, *arrays], names))


def _warn_about_ignored_columns(schema: FeatureSchema) -> None:
    """Warn about the columns of an array that vary, and that `schema` infers to be passthrough.

    Unlike a table, an array usually holds only features, so its user expects each one to count.
    """
    descriptions = [
        f"{column.name} ({column.reason})"
        for column in schema.passthrough_columns
        if not column.is_forced and column.reason not in (CONSTANT_REASON, EMPTY_REASON)
    ]
    if descriptions:
        issue_warning(
            "column-ignored",
            t"Distances leave out these columns of X: {format_list(descriptions)}. To use one, "
            t"pass its index in {Parameter('number')} or {Parameter('category')}. To confirm that "
            t"it is no feature, pass it in {Parameter('carry')}.",
        )


def _is_called_by_imblearn() -> bool:
    """Return whether imbalanced-learn made the current `fit_resample` call.

    This inspects the stack because no public interface tells. In imbalanced-learn 0.14, a
    `Pipeline` calls `fit_resample(X, y)` just as a user would, and unpacks exactly two results.
    Tags cannot opt out of a pipeline, and metadata routing only passes values into a step.
    """
    frame = inspect.currentframe()
    # Skip this module's frames, and those of a subclass that overrides `fit_resample`.
    while frame and (
        frame.f_globals.get("__name__") == __name__ or frame.f_code.co_name == "fit_resample"
    ):
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__", "").startswith("imblearn."))
