# Is the dryer running, and for how much longer? From a Tasmota plug.
# A load has finished when streamfilter/dryer/<plug>/change says that it went from drying to idle.
broker: mqtt://localhost:1883
filters:
  dryer:
    model:
      # One that has finished may tumble now and then, against creases.
      states: [resting, tumbling, waiting, turning, pausing]
      groups: {idle: [resting, tumbling, waiting], drying: [turning, pausing]}
      initial: {resting: 0.9, turning: 0.1}
      step: 10s
      dwell: {resting: 12h, tumbling: 20s, waiting: 2m, turning: 5m, pausing: 20s}
      next:
        resting: {turning: 0.5, tumbling: 0.5}
        tumbling: waiting
        waiting: {tumbling: 0.9, resting: 0.1}
        turning: pausing
        pausing: {turning: 0.95, waiting: 0.05}
      sensors:
        power:
          type: categorical
          bins: [10, 50, 400]  # watts; from 10 to 50 could be anything, so it says nothing
          p:
            resting: &still [0.9, 0.09999899, 0.000001, 0.00000001]
            waiting: *still
            pausing: *still
            tumbling: [0.000001, 0.1, 0.899998, 0.000001]
            turning: [0.000001, 0.1, 0.898999, 0.001]
          reduce: max
          hold: 20m  # after 20 minutes without a report, the state is unknown
      signals:
        interval: {interval: power}
      when:  # a plug that reports seldom makes each pause and tumble look longer
        - if: {interval: {above: 150}}
          dwell: {tumbling: 5m, waiting: 20m, turning: 20m, pausing: 160s}
          next: {pausing: {turning: 0.75, waiting: 0.25}}  # so a load has fewer of them
        - if: {interval: {above: 40}}
          dwell: {tumbling: 1m, waiting: 4m, turning: 8m, pausing: 45s}
          next: {pausing: {turning: 0.9, waiting: 0.1}}
    inputs:
      - topic: tele/{entity}/SENSOR
        fields: {power: ENERGY.Power}
      - topic: tele/{entity}/LWT
        availability: [power]
    predict: [15m]
    until: [idle]
    switch_at: 0.97  # more than silence alone can reach, so a dead plug never "finishes"
    switch_after: 30s
