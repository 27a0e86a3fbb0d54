# Is the washing machine running? From a Tasmota plug.
# A load has finished when streamfilter/washer/<plug>/state goes from washing to idle.
broker: mqtt://localhost:1883
filters:
  washer:
    model:
      states: [idle, washing]
      step: 60s
      dwell: {idle: 12h, washing: 1h}
      sensors:
        power:
          type: categorical
          # Watts. Under 3 is standby. From 3 to 10 may be a pause, so it takes longer to end a load.
          bins: [3, 10]
          p: {idle: [0.979, 0.02, 0.001], washing: [0.02, 0.01, 0.97]}
          reduce: max   # a drum that turns for a moment makes the whole minute count
          hold: 20m     # Tasmota reports every 5 minutes; after 20 quiet ones the state is unknown
    inputs:
      - topic: tele/{entity}/SENSOR
        fields: {power: ENERGY.Power}
      - topic: tele/{entity}/LWT
        availability: [power]
    predict: [15m]
    switch_at: 0.95     # more than silence alone can reach, so a dead plug never "finishes"
    switch_after:
      idle: 4m          # with the model's 2 minutes, longer than a pause or the gap between reports
      washing: 1m       # one stray reading is not a load
