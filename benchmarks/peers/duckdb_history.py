"""The workload's daily history in DuckDB, by one query on a JSON Lines file. Arguments: FILE RESULTS LAST_DAY."""

import sys

import duckdb

# A version holds from its own day to that of the next. An open one adds 1 on its first day and takes 1 off after its
# last, so `open` is a running sum.
_QUERY = """
COPY (
    WITH versions AS (
        SELECT priority, state, category, assignment_group, location, opened_at::DATE AS opened,
            try_cast(resolved_at AS DATE) AS resolved, sys_updated_on::DATE AS since,
            lead(since, 1, DATE '{last}' + 1) OVER (PARTITION BY sys_id ORDER BY sys_mod_count) AS till
        FROM read_json('{file}', format = 'newline_delimited', columns = {{
            sys_id: 'UUID', sys_mod_count: 'INTEGER', sys_updated_on: 'TIMESTAMP', opened_at: 'TIMESTAMP',
            resolved_at: 'VARCHAR', priority: 'VARCHAR', state: 'VARCHAR', category: 'VARCHAR',
            assignment_group: 'VARCHAR', location: 'VARCHAR'}})
        QUALIFY since < till
    ), deltas AS (
        SELECT *, 'new' AS source, opened AS day, 1 AS delta FROM versions WHERE opened >= since AND opened < till
        UNION ALL SELECT *, 'resolved', resolved, 1 FROM versions WHERE resolved >= since AND resolved < till
        UNION ALL SELECT *, 'open', since, 1 FROM versions WHERE resolved IS NULL
        UNION ALL SELECT *, 'open', till, -1 FROM versions WHERE resolved IS NULL
    ), sums AS (
        SELECT source, day, sum(delta)::INTEGER AS delta,
            coalesce(priority, state, category, assignment_group, location, '') AS element,
            CASE grouping(priority, state, category, assignment_group, location) WHEN 15 THEN 'priority'
                WHEN 23 THEN 'state' WHEN 27 THEN 'category' WHEN 29 THEN 'group' WHEN 30 THEN 'location' ELSE ''
            END AS breakdown
        FROM deltas
        GROUP BY source, day, GROUPING SETS ((), priority, state, category, assignment_group, location)
    ), running AS (
        SELECT *, (sum(delta) OVER days)::INTEGER AS records, lead(day, 1, DATE '{last}' + 1) OVER days AS till
        FROM sums WHERE source = 'open'
        WINDOW days AS (PARTITION BY breakdown, element ORDER BY day ROWS UNBOUNDED PRECEDING)
    )
    SELECT source, breakdown, element, day, delta AS records FROM sums WHERE source <> 'open'
    UNION ALL
    SELECT source, breakdown, element, day + unnest(range(till - day))::INTEGER, records FROM running WHERE records > 0
) TO '{results}'
"""

if __name__ == "__main__":
    file, results, last = sys.argv[1:]
    duckdb.connect(config={"preserve_insertion_order": False}).execute(
        _QUERY.format(file=file, results=results, last=last)
    )
