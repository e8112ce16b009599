"""The peer's equivalent of each of our samplers, from imbalanced-learn or cleanlab."""

import numpy as np

# imbalanced-learn's defaults, repeated because only an estimator can be given `n_jobs`.
K_NEIGHBORS = 5
M_NEIGHBORS = 10
# With its default threshold, KMeansSMOTE finds no cluster for a rare class and raises an error.
CLUSTER_BALANCE_THRESHOLD = 0.002


class CleanlabSampler:
    """Removes the label issues that cleanlab finds, with imbalanced-learn's interface."""

    def fit_resample(self, X, y):
        """Return `X` and `y` without the rows that out-of-fold LightGBM shows to be mislabeled."""
        from cleanlab.filter import find_label_issues
        from lightgbm import LGBMClassifier
        from sklearn.model_selection import cross_val_predict

        model = LGBMClassifier(reg_lambda=1, min_child_weight=1, verbose=-1)
        probabilities = cross_val_predict(model, X, y, cv=5, method="predict_proba")
        self.sample_indices_ = np.flatnonzero(~find_label_issues(y, probabilities, n_jobs=1))
        return X[self.sample_indices_], y[self.sample_indices_]


def build_neighbor_search(neighbor_count):
    """Return a parallel search for `neighbor_count` neighbors besides the query row itself."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=neighbor_count + 1, n_jobs=-1)


def build_sampler_steps(sampler_name, categorical_indices=()):
    """Return the estimators that, applied in order, correspond to our `sampler_name`.

    They use all cores, and follow our definition wherever they have an option for it. SMOTE treats
    the features at `categorical_indices` as categories.
    """
    if sampler_name == "label-errors":
        return [CleanlabSampler()]
    from imblearn import over_sampling as over
    from imblearn import under_sampling as under

    def build_smote():
        search = build_neighbor_search(K_NEIGHBORS)
        if categorical_indices:
            return over.SMOTENC(list(categorical_indices), k_neighbors=search, random_state=0)
        return over.SMOTE(k_neighbors=search, random_state=0)

    builders = {
        "random-under": lambda: [under.RandomUnderSampler(random_state=0)],
        # imbalanced-learn has no equivalent, so its cheapest under-sampler is the peer.
        "weighted-under": lambda: [under.RandomUnderSampler(random_state=0)],
        "nearmiss-1": lambda: [under.NearMiss(version=1, n_jobs=-1)],
        "nearmiss-2": lambda: [under.NearMiss(version=2, n_jobs=-1)],
        "nearmiss-3": lambda: [under.NearMiss(version=3, n_jobs=-1)],
        "cluster-centroids": lambda: [under.ClusterCentroids(random_state=0)],
        "instance-hardness": lambda: [under.InstanceHardnessThreshold(random_state=0, n_jobs=-1)],
        "tomek": lambda: [under.TomekLinks(n_jobs=-1)],
        "enn": lambda: [under.EditedNearestNeighbours(kind_sel="mode", n_jobs=-1)],
        "renn": lambda: [under.RepeatedEditedNearestNeighbours(kind_sel="mode", n_jobs=-1)],
        "allknn": lambda: [under.AllKNN(kind_sel="mode", n_jobs=-1)],
        "ncr": lambda: [under.NeighbourhoodCleaningRule(n_jobs=-1)],
        "cnn": lambda: [under.CondensedNearestNeighbour(random_state=0)],
        "oss": lambda: [under.OneSidedSelection(random_state=0, n_jobs=-1)],
        "random-over": lambda: [over.RandomOverSampler(random_state=0)],
        "rose": lambda: [over.RandomOverSampler(shrinkage=1, random_state=0)],
        "smote": lambda: [build_smote()],
        "adasyn": lambda: [
            over.ADASYN(n_neighbors=build_neighbor_search(K_NEIGHBORS), random_state=0)
        ],
        "borderline-smote": lambda: [
            over.BorderlineSMOTE(m_neighbors=build_neighbor_search(M_NEIGHBORS), random_state=0)
        ],
        "svm-smote": lambda: [
            over.SVMSMOTE(m_neighbors=build_neighbor_search(M_NEIGHBORS), random_state=0)
        ],
        "kmeans-smote": lambda: [
            over.KMeansSMOTE(
                cluster_balance_threshold=CLUSTER_BALANCE_THRESHOLD, random_state=0, n_jobs=-1
            )
        ],
        "smote+enn": lambda: [
            build_smote(),
            under.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode", n_jobs=-1),
        ],
        "smote+tomek": lambda: [
            build_smote(),
            under.TomekLinks(sampling_strategy="all", n_jobs=-1),
        ],
    }
    return builders[sampler_name]()
