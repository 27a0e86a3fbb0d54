# Which pumps are wearing out? From LoRaWAN uplinks, through The Things Stack.
# Its own server takes no results, so bridge the uplinks to a broker of yours.
broker: mqtt://localhost:1883
filters:
  pumps:
    model:
      states: [healthy, worn, failed]
      initial: {healthy: 0.9, worn: 0.09, failed: 0.01}
      step: 15m
      dwell: {healthy: 180d, worn: 21d, failed: 7d}
      next:
        healthy: {worn: 0.95, failed: 0.05}
        worn: {failed: 0.8, healthy: 0.2}
        failed: {healthy: 1}  # repaired
      sensors:
        # `student` shrugs off one wild reading. The numbers are examples: `streamfilter fit` finds yours.
        vibration:  # mm/s
          type: student
          mean: {healthy: 2, worn: 4.5, failed: 0.3}
          scale: {healthy: 0.6, worn: 1.2, failed: 0.3}
          weight: 0.5
        current:  # amperes
          type: student
          mean: {healthy: 3.4, worn: 4, failed: 0.2}
          scale: {healthy: 0.3, worn: 0.5, failed: 0.5}
          weight: 0.5
    inputs:
      - topic: v3/+/devices/{entity}/up
        fields:
          vibration: uplink_message.decoded_payload.vibration
          current: uplink_message.decoded_payload.current
        time: received_at
    predict: [1d, 7d]
    reach: [failed]
    switch_at: 0.9
    late: 1h
    stale_after: 6h
