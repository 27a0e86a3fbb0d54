# What `streamfilter demo` runs: rooms and a washer that change far faster than real ones.
broker: mqtt://localhost:1883
filters:
  rooms:
    model:
      states: [empty, occupied]
      step: 1s
      dwell: {empty: 2m, occupied: 90s}
      sensors:
        motion: {type: boolean, p: {empty: 0.02, occupied: 0.45}}
        sound: {type: gaussian, mean: {empty: 32, occupied: 41}, sd: {empty: 5, occupied: 7}}
    inputs:
      - topic: home/{entity}
    predict: [10s]
    switch_at: 0.8
    stale_after: 1m

  washer:
    model:
      states: [idle, heating, turning, spinning]
      groups: {washing: [heating, turning, spinning]}
      step: 2s
      dwell: {idle: 4m ± 2m, heating: 2m ± 30s, turning: 5m ± 1m, spinning: 1m ± 20s}
      next: {idle: heating, heating: turning, turning: spinning, spinning: idle}
      sensors:
        power: {type: gaussian, mean: [2, 1900, 140, 480], sd: [0.5, 40, 35, 70]}
    inputs:
      - topic: plugs/laundry
        entity: laundry
    predict: [5m]
    until: [idle]
    switch_at: 0.9
    stale_after: 1m
