kafka: {servers: unused, input: in, output: out}
filters:
  untimed:
    model:
      states: [empty, moving, still]
      transitions: [[0.9, 0.1, 0], [0.1, 0.6, 0.3], [0, 0.2, 0.8]]
      sensors:
        motion: {type: boolean, p: [0.01, 0.8, 0.1]}
        camera: {type: scores}
    inputs:
      - topic: in/{entity#}
      - {topic: "up/{entity#}", availability: [motion, camera]}
    lag: 3
  timed:
    model: &timed
      states: [empty, moving, still]
      step: 10s
      dwell: [20m, 2m, 5m]
      sensors:
        motion: {type: boolean, p: [0.05, 0.6, 0.2], hold: 5m}
        lux: {type: gaussian, mean: [2, 6, 5], sd: [6, 6, 6], hold: 1m, reduce: mean}
        door: {type: boolean, p: [0.05, 0.3, 0.1], hold: 5m, reduce: changed}
        tv:
          type: categorical
          p: [{off: 0.4, playing: 0.3, paused: 0.3}, {off: 0.3, playing: 0.3, paused: 0.4}, {off: 0.3, playing: 0.4, paused: 0.3}]
          hold: 2m
        tag: {type: poisson, rate: [0.1, 0.3, 0.2], reduce: count, hold: 1m}
    inputs:
      - topic: in/{entity#}
      - &availability {topic: "up/{entity#}", availability: [motion, lux, door, tv, tag]}
    switch_at: 0.6
    switch_after: 20s
    reach: [moving]
  stamped:
    model: *timed
    inputs:
      - {topic: "in/{entity#}", time: t}
      - *availability
    lag: 2
    predict: [1, 5m]
  ruled:
    model:
      <<: *timed
      signals: {drift: {trend: lux, over: 1m}, still: {since: motion}}
      when:
        - {if: {drift: {above: 0}, still: {below: 60}}, dwell: {empty: 1m}}
    inputs:
      - {topic: "in/{entity#}", time: t}
    until: [empty]
