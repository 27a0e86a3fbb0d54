groups:
  - name: streamfilter
    rules:
      - alert: StreamfilterDown
        expr: up{job="streamfilter"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: streamfilter does not answer.}
      - alert: StreamfilterDisconnected
        expr: streamfilter_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: streamfilter has no connection to its broker.}
      - alert: StreamfilterStoreFailing
        expr: streamfilter_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The store cannot be written; is the disk full?"}
      - alert: StreamfilterSilentInput
        # Lengthen it for sensors that speak only on change.
        expr: increase(streamfilter_messages_total[1h]) == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} has had no readings for over an hour."}
      - alert: StreamfilterRejections
        expr: >-
          sum without (reason) (rate(streamfilter_rejected_total[10m]))
          > 0.05 * rate(streamfilter_messages_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} rejects over 5% of its input."}
      - alert: StreamfilterSlow
        expr: histogram_quantile(0.99, rate(streamfilter_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: One message in 100 takes over 250 ms.}
      - alert: StreamfilterEntityLikelyToFail
        expr: max without (horizon) (streamfilter_reach{state="failed"}) > 0.15
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.entity }} is likely to fail, or has."}
      - alert: StreamfilterEntityAbnormal
        expr: streamfilter_state{state="abnormal"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.entity }} is not behaving as it used to."}
      - alert: StreamfilterModelNoLongerFits
        # Surprise has no natural zero, so it is compared with the filter's own past.
        expr: >-
          rate(streamfilter_surprise_sum[1h]) / rate(streamfilter_surprise_count[1h])
          > 2 + rate(streamfilter_surprise_sum[1d] offset 2h) / rate(streamfilter_surprise_count[1d] offset 2h)
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} is far more surprised by its readings than it was."}
