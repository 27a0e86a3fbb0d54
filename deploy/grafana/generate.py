"""Writes the dashboards beside this file: python deploy/grafana/generate.py"""

from pathlib import Path

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
FILTER = 'filter="$filter"'
ENTITY = f'{FILTER}, entity="$entity"'
INSTANCE = 'instance=~"$instance"'


def panel(builder, title, unit, queries, width, height=8):
    """`queries` maps each legend to its expression."""
    builder.title(title).datasource(SOURCE).unit(unit).span(width).height(height)
    for letter, (legend, expression) in zip("ABC", queries.items(), strict=False):
        builder.with_target(
            prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        )
    return builder


def lines(title, unit, queries, width=12):
    return panel(timeseries.Panel().fill_opacity(10).min(0), title, unit, queries, width)


def stacked(title, unit, queries):
    stacking = common.StackingConfig().mode(options.StackingMode.NORMAL)
    return lines(title, unit, queries).stacking(stacking).fill_opacity(70).line_width(0)


def figure(title, unit, expression):
    plain = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text")
    latest = common.ReduceDataOptions().calcs(["lastNotNull"])
    return panel(
        stat.Panel().color_scheme(plain).reduce_options(latest),
        title,
        unit,
        {title: expression},
        4,
        4,
    )


def rate(metric, selector, by):
    return f"sum by ({by}) (rate(streamfilter_{metric}{{{selector}}}[$__rate_interval]))"


def quantiles(metric, selector):
    buckets = rate(f"{metric}_bucket", selector, "le")
    levels = {"median": 0.5, "90%": 0.9, "99%": 0.99}
    return {name: f"histogram_quantile({level}, {buckets})" for name, level in levels.items()}


def choice(name, series):
    return (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def board(name, variables, panels):
    built = dashboard.Dashboard(f"streamfilter: {name}").uid(f"streamfilter-{name}")
    built.tags(["streamfilter"]).refresh("10s").time("now-30m", "now").timezone("browser")
    built.tooltip(models.DashboardCursorSync.CROSSHAIR)
    for variable in (dashboard.DatasourceVariable("datasource").type("prometheus"), *variables):
        built.with_variable(variable)
    for each in panels:
        built.with_panel(each)
    return JSONEncoder(sort_keys=True, indent=2).encode(built.build()) + "\n"


def beliefs():
    by_series = dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC)
    timeline = (
        statetimeline.Panel().show_value(options.VisibilityMode.NEVER).color_scheme(by_series)
    )
    timeline.legend(common.VizLegendOptions().show_legend(False))

    def of_entity(metric, labels):
        return f"max by ({labels}) (streamfilter_{metric}{{{ENTITY}}})"

    risk = f"topk(10, max by (entity) (streamfilter_reach{{{FILTER}}}))"
    medians = f'streamfilter_until_seconds{{{FILTER}, level="median"}}'
    soonest = f"bottomk(10, max by (entity, state) ({medians} > 0))"
    return board(
        "beliefs",
        [
            choice("filter", "streamfilter_entities"),
            choice("entity", f"streamfilter_belief{{{FILTER}}}"),
        ],
        [
            panel(
                timeline,
                "State of $entity",
                "none",
                {"{{state}}": of_entity("state", "state")},
                24,
                5,
            ),
            stacked("Belief", "percentunit", {"{{state}}": of_entity("belief", "state")}).max(1),
            lines(
                "Forecast",
                "percentunit",
                {"{{state}} in {{horizon}}": of_entity("prediction", "state, horizon")},
            ),
            lines(
                "Reach",
                "percentunit",
                {"{{state}} within {{horizon}}": of_entity("reach", "state, horizon")},
            ),
            lines("Most at risk", "percentunit", {"{{entity}}": risk}),
            lines(
                "Time left",
                "s",
                {"until {{state}}, {{level}}": of_entity("until_seconds", "state, level")},
            ),
            lines("Soonest", "s", {"{{entity}} until {{state}}": soonest}),
            stacked(
                "Fleet by state",
                "short",
                {"{{state}}": f"sum by (state) (streamfilter_entities{{{FILTER}}})"},
            ),
            lines("Surprise", "none", quantiles("surprise", FILTER)),
        ],
    )


def health():
    def now(metric, combine="sum"):
        return f"{combine}(streamfilter_{metric}{{{INSTANCE}}})"

    process = f"{{{INSTANCE}}}"
    return board(
        "health",
        [choice("instance", "streamfilter_build_info").multi(True).include_all(True)],
        [
            figure("Connected", "bool_yes_no", now("broker_connected", "min")),
            figure("Reconnects", "short", now("reconnects_total")),
            figure("Entities", "short", now("entities")),
            figure("Stale entities", "short", now("stale_entities")),
            figure("Store failing", "bool_yes_no", now("store_failing", "max")),
            figure("Outputs dropped", "short", now("outputs_dropped_total")),
            lines("Messages", "cps", {"{{filter}}": rate("messages_total", INSTANCE, "filter")}),
            lines("Rejections", "cps", {"{{reason}}": rate("rejected_total", INSTANCE, "reason")}),
            lines("Latency", "s", quantiles("latency_seconds", INSTANCE), 8),
            lines("Commit time", "s", quantiles("commit_seconds", INSTANCE), 8),
            lines(
                "Lag behind stamps",
                "s",
                {"{{filter}}": now("stamp_lag_seconds", "max by (filter) ")},
                8,
            ),
            lines(
                "Backlog",
                "short",
                {"input": now("backlog_messages"), "output": now("outbox_messages")},
                6,
            ),
            lines("Store size", "bytes", {"store": now("store_bytes")}, 6),
            lines(
                "Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{process}"}, 6
            ),
            lines(
                "Processor",
                "percentunit",
                {"{{instance}}": f"rate(process_cpu_seconds_total{process}[$__rate_interval])"},
                6,
            ),
        ],
    )


def dashboards():
    folder = Path(__file__).parent / "dashboards"
    return {folder / "beliefs.json": beliefs(), folder / "health.json": health()}


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text)
