# Is the washing machine running, and for how much longer? From a Tasmota plug.
# A load has finished when streamfilter/washer/<plug>/change says that it went from washing to idle.
broker: mqtt://localhost:1883
filters:
  washer:
    model:
      # A drum turns and pauses. One that has finished may still tumble now and then.
      states: [resting, tumbling, turning, pausing]
      groups: {idle: [resting, tumbling], washing: [turning, pausing]}
      initial: {resting: 0.9, turning: 0.1}
      step: 10s
      dwell: {resting: 20m, tumbling: 15s, turning: 1m, pausing: 40s}
      next:
        resting: {tumbling: 0.9, turning: 0.1}
        tumbling: resting
        turning: pausing
        pausing: {turning: 0.97, resting: 0.03}
      sensors:
        power:
          type: categorical
          bins: [10, 50, 300]  # watts; from 10 to 50 could be anything, so it says nothing
          p:
            resting: &still [0.9, 0.09999899, 0.000001, 0.00000001]
            pausing: *still
            tumbling: [0.000001, 0.1, 0.899998, 0.000001]
            turning: [0.000001, 0.1, 0.898999, 0.001]
          reduce: max
          hold: 20m  # after 20 minutes without a report, the state is unknown
      signals:
        interval: {interval: power}
      when:  # a plug that reports seldom makes each pause and tumble look longer
        - if: {interval: {above: 150}}
          dwell: {resting: 2h, tumbling: 5m, turning: 10m, pausing: 5m}
          next: {pausing: {turning: 0.85, resting: 0.15}}  # so a load has fewer of them
        - if: {interval: {above: 40}}
          dwell: {tumbling: 1m, turning: 2m, pausing: 1m}
    inputs:
      - topic: tele/{entity}/SENSOR
        fields: {power: ENERGY.Power}
      - topic: tele/{entity}/LWT
        availability: [power]
    predict: [15m]
    until: [idle]
    switch_at: 0.97  # more than silence alone can reach, so a dead plug never "finishes"
    switch_after: 30s
