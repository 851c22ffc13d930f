"""The two-stage rule worked out afresh from a catalogue, sharing only scaling and clustering with the product."""

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import normalized_mutual_info_score

import odpipeline
from odpipeline.enrichment.variable import Variable, assemble


class Oracle:
    def __init__(self, city):
        record = city.sql("SELECT candidate, outcome FROM decision_record WHERE outcome <> 'skipped' ORDER BY position")
        self.candidates = [name for name, _ in record[1:]]
        self.accepted = [name for name, outcome in record if outcome == "accepted"]
        self.k = city.one("SELECT max(k) FROM decision_record")
        self.columns = {name: scaled(city, name) for name in ["structure", *self.candidates]}

    def matrix(self, names):
        return np.hstack([block for name, block in self.columns.items() if name in ["structure", *names]])

    def retaken(self, cluster):
        """Each candidate's outcome against the recorded references, with `cluster` making every partition."""
        return self._outcomes(self.candidates, cluster, lambda name, _: name in self.accepted)

    def chain(self, order, k=None, threshold=0.1):
        def cluster(matrix):
            return odpipeline.characterise(matrix, k or self.k, threshold).labels

        return self._outcomes(order, cluster, lambda _, outcome: outcome == "accepted")

    def _outcomes(self, order, cluster, moves_on):
        kept, reference, bar, outcomes = [], cluster(self.matrix([])), 0, {}
        for name in order:
            labels = cluster(self.matrix([*kept, name]))
            ours, theirs = np.bincount(labels), np.bincount(reference)
            gains = entropy(ours) > entropy(theirs) and ours @ ours < theirs @ theirs
            nmi = normalized_mutual_info_score(reference, labels)
            outcomes[name] = "rejected_stage1" if not gains else "rejected_stage2" if nmi < bar else "accepted"
            if moves_on(name, outcomes[name]):
                kept, reference, bar = [*kept, name], labels, nmi
        return outcomes


def scaled(city, name, cells="retained"):
    """Scaled by the product, because the last bit of a mean can settle a tie between two equal distances."""
    table = np.array(city.frame(f"FROM variable_values WHERE variable = '{name}' ORDER BY unit")["features"].to_list())
    units = city.frame(f"""
        SELECT unit, second_unit FROM variable_units JOIN hdbscan_mask USING (cell_id)
        WHERE variable = '{name}' AND {cells} ORDER BY cell_id""")
    ends = np.column_stack([end.to_numpy() for end in units if not end.has_nulls()])
    features = tuple(map(str, range(table.shape[1])))
    variable = Variable(name, features, table, ends, "cell", "", frozenset(features * (name == "day_period")))
    return assemble([variable])[1][:]
