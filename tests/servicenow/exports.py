"""Small exports, written the way ServiceNow writes them."""

from hashlib import md5
from xml.sax.saxutils import escape, quoteattr


def sys_id(name):
    return md5(name.encode()).hexdigest()


def ref(name):
    return sys_id(name), name


def record(table, name, action="INSERT_OR_UPDATE", **fields):
    """Its sys_id comes from its name. A pair is a reference: the id and the name shown."""
    children = (
        f"<{tag} display_value={quoteattr(value[1])}>{value[0]}</{tag}>"
        if isinstance(value, tuple)
        else f"<{tag}>{escape(str(value))}</{tag}>"
        for tag, value in ({"sys_id": sys_id(name), "name": name} | fields).items()
    )
    return f'<{table} action="{action}">{"".join(children)}</{table}>'


def source(name="Tickets", conditions="", **fields):
    return record("pa_cubes", name, **{"facts_table": "ticket", "frequency": 10, "conditions": conditions} | fields)


def indicator(name, **fields):
    return record("pa_indicators", name, **{"type": 1, "cube": ref("Tickets"), "aggregate": 1} | fields)


def formula(name, text, **fields):
    return record("pa_indicators", name, type=2, formula=text, **fields)


def breakdown(name, field, indicators, elements="sys_user", conditions="", **mapping):
    return "".join(
        [
            record("pa_dimensions", f"{name} source", facts_table=elements, field="sys_id", conditions=conditions),
            record("pa_breakdowns", name, type=1, dimension=ref(f"{name} source")),
            record(
                "pa_breakdown_mappings",
                f"{name} mapping",
                breakdown=ref(name),
                facts_table="ticket",
                field=field,
                **mapping,
            ),
            *(
                record("pa_indicator_breakdowns", f"{of} by {name}", indicator=ref(of), breakdown=ref(name))
                for of in indicators
            ),
        ]
    )


def unload(*records):
    return f'<?xml version="1.0" encoding="UTF-8"?><unload>{"".join(records)}</unload>'


def update(inner, at="2024-01-01 00:00:00", cdata=True):
    payload = f'<?xml version="1.0" encoding="UTF-8"?><record_update>{inner}</record_update>'
    payload = f"<![CDATA[{payload}]]>" if cdata else escape(payload)
    return f"<sys_update_xml><payload>{payload}</payload><sys_updated_on>{at}</sys_updated_on></sys_update_xml>"


def ticket(id, at="2024-03-01 08:00:00", **fields):
    return {"sys_id": id, "sys_created_on": at, "sys_updated_on": at, **fields}
