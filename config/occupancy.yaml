# Is each room occupied? From zigbee2mqtt motion sensors.
broker: mqtt://localhost:1883
filters:
  rooms:
    model:
      states: [empty, occupied]
      step: 10s
      dwell: {empty: 3h, occupied: 30m}
      sensors:
        # The share of the time that the sensor says "motion". People sit still, so it is low.
        # It speaks only on change, so its value is held; a battery sensor may be quiet for a day.
        motion: {type: boolean, p: {empty: 0.0001, occupied: 0.1}, hold: 25h}
    inputs:
      # Each motion sensor is one room, under its friendly name. docs/guides.md joins several.
      - topic: zigbee2mqtt/{entity#}
        fields: {motion: occupancy}
        ignore: [zigbee2mqtt/bridge/#, "zigbee2mqtt/{name#}/set", "zigbee2mqtt/{name#}/get", "zigbee2mqtt/{name#}/action"]
      - topic: zigbee2mqtt/{entity#}/availability
        availability: [motion]
      - {topic: zigbee2mqtt/bridge/state, entity: "*", availability: [motion]}
    predict: [15m]
    switch_at: 0.7
    publish: {min_change: 0.02}
    homeassistant: false  # true makes each room appear in Home Assistant
