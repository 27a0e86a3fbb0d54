# What `streamfilter demo` runs: rooms that fill and empty far faster than real ones.
broker: mqtt://localhost:1883
filters:
  rooms:
    model:
      states: [empty, occupied]
      step: 1s
      dwell: {empty: 20s, occupied: 15s}
      sensors:
        motion: {type: boolean, p: {empty: 0.02, occupied: 0.45}}
        sound: {type: gaussian, mean: {empty: 32, occupied: 41}, sd: {empty: 5, occupied: 7}}
    inputs:
      - topic: home/{entity}
    predict: [10s]
    switch_at: 0.8
    stale_after: 1m
