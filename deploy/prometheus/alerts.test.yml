# promtool test rules alerts.test.yml
# Each alert is quiet at first, and then fires.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="streamfilter"}', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: StreamfilterDown, eval_time: 5m}
      - alertname: StreamfilterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamfilter}
            exp_annotations: {summary: "streamfilter does not answer."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_broker_connected', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: StreamfilterDisconnected, eval_time: 5m}
      - alertname: StreamfilterDisconnected
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "streamfilter has no connection to its broker."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_store_failing', values: 0x5 1x10}
    alert_rule_test:
      - {alertname: StreamfilterStoreFailing, eval_time: 5m}
      - alertname: StreamfilterStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The store cannot be written; is the disk full?"}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_messages_total{filter="f"}', values: 0+1x120 120x200}
    alert_rule_test:
      - {alertname: StreamfilterSilentInput, eval_time: 2h}
      - alertname: StreamfilterSilentInput
        eval_time: 5h
        exp_alerts:
          - exp_labels: {severity: warning, filter: f}
            exp_annotations: {summary: "f has had no readings for over an hour."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_messages_total{filter="f"}', values: 0+100x60}
      - {series: 'streamfilter_rejected_total{filter="f", reason="json"}', values: 0+1x30 50+20x29}
    alert_rule_test:
      - {alertname: StreamfilterRejections, eval_time: 30m}
      - alertname: StreamfilterRejections
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, filter: f}
            exp_annotations: {summary: "f rejects over 5% of its input."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_latency_seconds_bucket{le="0.1"}', values: 0+100x30 3050+50x29}
      - {series: 'streamfilter_latency_seconds_bucket{le="1.0"}', values: 0+100x60}
      - {series: 'streamfilter_latency_seconds_bucket{le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: StreamfilterSlow, eval_time: 30m}
      - alertname: StreamfilterSlow
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "One message in 100 takes over 250 ms."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_reach{entity="p", state="failed", horizon="7d"}', values: 0.01x10 0.22x20}
    alert_rule_test:
      - {alertname: StreamfilterEntityLikelyToFail, eval_time: 10m}
      - alertname: StreamfilterEntityLikelyToFail
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, entity: p, state: failed}
            exp_annotations: {summary: "p is likely to fail, or has."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_surprise_count{filter="f"}', values: 0+10x400}
      - {series: 'streamfilter_surprise_sum{filter="f"}', values: 0+30x300 9090+90x99}
    alert_rule_test:
      - {alertname: StreamfilterModelNoLongerFits, eval_time: 5h}
      - alertname: StreamfilterModelNoLongerFits
        eval_time: 390m
        exp_alerts:
          - exp_labels: {severity: warning, filter: f}
            exp_annotations: {summary: "f is far more surprised by its readings than it was."}
  - interval: 1m
    input_series:
      - {series: 'streamfilter_state{entity="p", state="normal"}', values: 1x10 stale}
      - {series: 'streamfilter_state{entity="p", state="abnormal"}', values: _x11 1x20}
    alert_rule_test:
      - {alertname: StreamfilterEntityAbnormal, eval_time: 13m}
      - alertname: StreamfilterEntityAbnormal
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, entity: p, state: abnormal}
            exp_annotations: {summary: "p is not behaving as it used to."}
