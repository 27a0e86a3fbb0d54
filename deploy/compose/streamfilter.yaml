broker: mqtt://mosquitto:1883
http: 0.0.0.0:9464
store: /data/streamfilter.db
filters:
  pumps:  # they wear out in minutes, so that the dashboards have something to show
    model:
      states: [healthy, worn, failed]
      initial: {healthy: 0.8, worn: 0.2}
      step: 2s
      dwell: {healthy: 15m, worn: 4m, failed: 2m}
      next: {healthy: worn, worn: failed, failed: healthy}
      sensors:
        vibration: {type: gaussian, mean: [2, 3.5, 0.5], sd: [1, 1.5, 1]}
    inputs:
      - topic: plant/{entity}
        time: time
    predict: [1m, 5m]
    reach: [failed]
    until: [failed]
    switch_at: 0.8
    stale_after: 1m
