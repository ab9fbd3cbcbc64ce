-- Run by the store's owner, once the store exists.
GRANT SELECT ON indicator_scores, breakdown_scores, matrix_scores TO grafana;
