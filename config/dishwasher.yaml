# Is the dishwasher running, and for how much longer? From a Tasmota plug.
# A load has finished when streamfilter/dishwasher/<plug>/change says that it went from washing to idle.
broker: mqtt://localhost:1883
filters:
  dishwasher:
    model:
      # It may dry for half an hour on next to no power, and only then drain for the last time.
      states: [resting, humming, running, pausing]
      groups: {idle: [resting, humming], washing: [running, pausing]}
      initial: {resting: 0.9, running: 0.1}
      step: 10s
      dwell: {resting: 18h, humming: 15m, running: 15m, pausing: 7m}
      next:
        resting: {humming: 0.6, running: 0.4}
        humming: resting
        running: pausing
        pausing: {running: 0.9, resting: 0.1}
      sensors:
        power:
          type: categorical
          bins: [10, 500]  # watts; only heating shows for sure that a load has begun
          p:
            resting: &still [0.999999, 0.000000999, 0.000000001]
            pausing: *still
            humming: [0.000001, 0.999998999, 0.000000001]
            running: [0.000001, 0.99, 0.009999]
          reduce: max
          hold: 1h  # after an hour without a report, the state is unknown
    inputs:
      - topic: tele/{entity}/SENSOR
        fields: {power: ENERGY.Power}
      - topic: tele/{entity}/LWT
        availability: [power]
    predict: [15m]
    until: [idle]
    switch_at: 0.97  # more than silence alone can reach, so a dead plug never "finishes"
    switch_after: 30s
