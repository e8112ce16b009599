"""Every sampler. An entry defines its command, options, help, chain syntax and row in `list`."""

from dataclasses import replace

from resample_cli.options.declaration import (
    Option,
    build_choice_type,
    build_integer_type,
    build_number_type,
)
from resample_cli.samplers.spec import (
    CLASSES,
    FRACTION,
    KEPT_FRACTION,
    NON_NEGATIVE_NUMBER,
    RATIO,
    SamplerSpec,
    SamplerType,
)

PROBABILITY = build_number_type("P", "a number from 0 and below 1", lambda x: 0 <= x < 1)
K_MINORITY = Option(
    "k", build_integer_type(), 3, "The number of minority rows to average the distance over."
)
K_VOTING = Option("k", build_integer_type(), 3, "The number of neighbors that vote on a row.")
K_SAME_CLASS = Option(
    "k",
    build_integer_type(),
    5,
    "The number of same-class neighbors that a base row is interpolated with.",
)
M_BORDER = Option(
    "m",
    build_integer_type(),
    10,
    "The number of neighbors that decide whether a row is on the border.",
)
VOTE = Option(
    "vote",
    build_choice_type("majority", "all"),
    "majority",
    "Remove a row when most neighbors have another class, or unless all share its own.",
)
ORDER = Option(
    "order",
    build_choice_type("random", "boundary"),
    "random",
    "Scan at random, or the rows nearest another class first.",
)
CATEGORIES = Option(
    "categories",
    build_choice_type("parent", "vote"),
    None,
    "Copy a synthetic row's categories from its base row (parent), or take the most frequent among "
    "its neighbors (vote).  [default: parent; vote if no column is continuous]",
)

DEFAULT_TENTH_OPTIONS = (
    replace(
        RATIO, help="The size of the smaller class over that of the larger one, after resampling."
    ),
    replace(
        KEPT_FRACTION,
        help=f"{KEPT_FRACTION.help}  [default: 0.1, and at least four times the minority]",
    ),
)

SAMPLER_SPECS = (
    SamplerSpec(
        "none", SamplerType.SPLIT, "none.keep_all_rows", "Split only", needs_features=False
    ),
    SamplerSpec(
        "random-under",
        SamplerType.UNDER,
        "under_sampling.random_under.keep_random_rows",
        "Keep a uniform sample of the larger classes",
        needs_features=False,
    ),
    SamplerSpec(
        "weighted-under",
        SamplerType.UNDER,
        "under_sampling.weighted_under.keep_weighted_rows",
        "Keep a weighted tenth that trains the same model",
        DEFAULT_TENTH_OPTIONS,
        "Fithian & Hastie 2014",
        returns_weights=True,
        libraries=("sklearn.ensemble",),
    ),
    SamplerSpec(
        "hard-under",
        SamplerType.UNDER,
        "under_sampling.hard_under.keep_hard_rows",
        "Keep an unweighted tenth that trains the same forest",
        DEFAULT_TENTH_OPTIONS,
        needs_calibration=True,
        libraries=("sklearn.ensemble",),
    ),
    SamplerSpec(
        "nearmiss-1",
        SamplerType.UNDER,
        "under_sampling.nearmiss.apply_nearmiss_1",
        "Keep rows close to their nearest minority rows",
        (K_MINORITY,),
        "Mani & Zhang 2003",
    ),
    SamplerSpec(
        "nearmiss-2",
        SamplerType.UNDER,
        "under_sampling.nearmiss.apply_nearmiss_2",
        "Keep rows close to their farthest minority rows",
        (K_MINORITY,),
        "Mani & Zhang 2003",
    ),
    SamplerSpec(
        "nearmiss-3",
        SamplerType.UNDER,
        "under_sampling.nearmiss.apply_nearmiss_3",
        "Keep each minority row's nearest rows",
        (
            Option(
                "per-row", build_integer_type(), None, "Keep exactly each minority row's N nearest."
            ),
        ),
        "Mani & Zhang 2003",
    ),
    SamplerSpec(
        "cluster-centroids",
        SamplerType.UNDER,
        "under_sampling.cluster_centroids.apply_cluster_centroids",
        "Replace a class by its k-means centroids",
        (
            Option(
                "keep",
                build_choice_type("centroid", "nearest"),
                "centroid",
                "Write each centroid, or the real row nearest to it.",
            ),
        ),
        needs_memory=True,
    ),
    SamplerSpec(
        "instance-hardness",
        SamplerType.UNDER,
        "under_sampling.instance_hardness.keep_easiest_rows",
        "Keep the rows that a forest finds easiest",
        (
            Option(
                "folds",
                build_integer_type(2),
                5,
                "The number of folds for the out-of-fold probabilities.",
            ),
            Option("trees", build_integer_type(), 100, "The number of trees in the forest."),
        ),
        "Smith et al. 2014",
        needs_memory=True,
        libraries=("sklearn.ensemble",),
    ),
    SamplerSpec(
        "label-errors",
        SamplerType.CLEAN,
        "cleaning.label_errors.remove_label_errors",
        "Remove rows whose label is likely wrong",
        (
            replace(CLASSES, help="Classes to clean; repeatable.  [default: all]"),
            Option(
                "chance",
                PROBABILITY,
                0.5,
                "Remove a row whose label is wrong with more than this probability.",
            ),
            Option(
                "limit", FRACTION, 0.3, "The largest fraction of its rows that a class may lose."
            ),
            Option(
                "folds",
                build_integer_type(2),
                5,
                "The number of folds for the out-of-fold probabilities.",
            ),
        ),
        "Patrini et al. 2017",
        cleans_minority=True,
        libraries=("sklearn.ensemble",),
    ),
    SamplerSpec(
        "tomek",
        SamplerType.CLEAN,
        "cleaning.tomek.remove_tomek_links",
        "Remove mutual nearest rows of different classes",
        citation="Tomek 1976",
        is_local=True,
    ),
    SamplerSpec(
        "enn",
        SamplerType.CLEAN,
        "cleaning.enn.apply_enn",
        "Remove rows that their neighbors misclassify",
        (K_VOTING, VOTE),
        "Wilson 1972",
        is_local=True,
    ),
    SamplerSpec(
        "renn",
        SamplerType.CLEAN,
        "cleaning.enn.apply_repeated_enn",
        "Repeat enn until nothing changes",
        (K_VOTING, VOTE),
        "Tomek 1976",
        is_local=True,
    ),
    SamplerSpec(
        "allknn",
        SamplerType.CLEAN,
        "cleaning.enn.apply_all_knn",
        "Run enn with 1, 2, ... k neighbors",
        (K_VOTING, VOTE),
        "Tomek 1976",
        is_local=True,
    ),
    SamplerSpec(
        "ncr",
        SamplerType.CLEAN,
        "cleaning.enn.apply_neighborhood_cleaning",
        "Run enn, and clean around misclassified minority rows",
        (K_VOTING,),
        "Laurikkala 2001",
        is_local=True,
    ),
    SamplerSpec(
        "cnn",
        SamplerType.CLEAN,
        "cleaning.cnn.apply_cnn",
        "Keep only the rows that 1-NN needs",
        (ORDER,),
        "Hart 1968",
    ),
    SamplerSpec(
        "oss",
        SamplerType.CLEAN,
        "cleaning.cnn.apply_one_sided_selection",
        "Run tomek, then cnn",
        (ORDER,),
        "Kubat & Matwin 1997",
    ),
    SamplerSpec(
        "random-over",
        SamplerType.OVER,
        "over_sampling.random_over.repeat_random_rows",
        "Repeat rows of the smaller classes",
        needs_features=False,
    ),
    SamplerSpec(
        "rose",
        SamplerType.OVER,
        "over_sampling.rose.apply_rose",
        "Repeat rows, with Gaussian noise",
        (Option("shrink", NON_NEGATIVE_NUMBER, 1.0, "Multiplies Silverman's bandwidth."),),
        "Menardi & Torelli 2014",
        needs_features=False,
        generates_values=True,
    ),
    SamplerSpec(
        "smote",
        SamplerType.OVER,
        "over_sampling.smote.apply_smote",
        "Add rows between neighbors of one class",
        (K_SAME_CLASS, CATEGORIES),
        "Chawla et al. 2002",
    ),
    SamplerSpec(
        "adasyn",
        SamplerType.OVER,
        "over_sampling.smote.apply_adasyn",
        "Run smote, more where other classes are near",
        (K_SAME_CLASS, CATEGORIES),
        "He et al. 2008",
    ),
    SamplerSpec(
        "borderline-smote",
        SamplerType.OVER,
        "over_sampling.smote.apply_borderline_smote",
        "Run smote from the rows on the class border",
        (
            K_SAME_CLASS,
            M_BORDER,
            Option("variant", build_choice_type(1, 2), 1, "2 also steps toward other classes."),
            CATEGORIES,
        ),
        "Han et al. 2005",
    ),
    SamplerSpec(
        "svm-smote",
        SamplerType.OVER,
        "over_sampling.svm_smote.apply_svm_smote",
        "Run smote from an SVM's support vectors",
        (
            K_SAME_CLASS,
            M_BORDER,
            Option(
                "out-step",
                NON_NEGATIVE_NUMBER,
                0.5,
                "The longest extrapolation, as a fraction of the distance to the neighbor.",
            ),
            CATEGORIES,
        ),
        "Nguyen et al. 2011",
        needs_memory=True,
        libraries=("sklearn.svm",),
    ),
    SamplerSpec(
        "kmeans-smote",
        SamplerType.OVER,
        "over_sampling.kmeans_smote.apply_kmeans_smote",
        "Run smote in clusters rich in the class",
        (
            K_SAME_CLASS,
            Option(
                "clusters",
                build_integer_type(),
                8,
                "The number of k-means clusters over all of train.",
            ),
            Option(
                "threshold",
                FRACTION,
                None,
                "The minimum fraction of a cluster that the class must have.  "
                "[default: twice its fraction of train, at most 0.5]",
            ),
            CATEGORIES,
        ),
        "Douzas et al. 2018",
        needs_memory=True,
    ),
)
REGISTRY = {spec.name: spec for spec in SAMPLER_SPECS}
