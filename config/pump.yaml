# Which pumps are wearing out, and how long has each left? From LoRaWAN uplinks, through The Things Stack.
# Its own server takes no results, so bridge the uplinks to a broker of yours.
broker: mqtt://localhost:1883
filters:
  pumps:
    model:
      states: [healthy, worn, failed]
      initial: {healthy: 0.9, worn: 0.09, failed: 0.01}
      step: 15m
      dwell: {healthy: 180d, worn: 21d ± 7d, failed: 7d}
      next:
        healthy: {worn: 0.95, failed: 0.05}
        worn: {failed: 0.95, healthy: 0.05}
        failed: healthy  # repaired
      readings:
        vibration: {type: number, range: [0, 100]}  # mm/s
      signals:  # each pump has its own normal level, which its first 96 readings show
        shaking: {baseline: vibration, first: 96}
      sensors:
        # `student` shrugs off one wild reading. The numbers are examples: `streamfilter fit` finds yours.
        shaking:
          type: student
          mean: {healthy: 0, worn: 2.5, failed: -1.5}
          scale: {healthy: 0.6, worn: 1.2, failed: 1.2}
          weight: 0.5
        current:  # a pump that has failed draws under half an ampere
          type: categorical
          bins: [0.5]
          p: {healthy: [0.002, 0.998], worn: [0.002, 0.998], failed: [0.98, 0.02]}
          weight: 0.5
    inputs:
      - topic: v3/+/devices/{entity}/up
        fields:
          vibration: uplink_message.decoded_payload.vibration
          current: uplink_message.decoded_payload.current
        time: received_at
    predict: [1d, 7d]
    reach: [failed]
    until: [failed]
    switch_at: 0.9
    late: 1h
    stale_after: 6h
