# Which rooms are occupied, and is anybody home? From zigbee2mqtt's motion and door sensors.
broker: mqtt://localhost:1883
filters:
  rooms: &rooms
    # One line for each device: its friendly name, and its room. A door is optional.
    inputs:
      - {topic: zigbee2mqtt/Kitchen motion, entity: kitchen, fields: {motion: occupancy}}
      - {topic: zigbee2mqtt/Bathroom motion, entity: bathroom, fields: {motion: occupancy}}
      - {topic: zigbee2mqtt/Bathroom door, entity: bathroom, fields: {door: contact}}
      - &bridge {topic: zigbee2mqtt/bridge/state, entity: "*", availability: [motion, door]}
    model: &room
      # Someone who is `around` may leave at any time. Someone who is `staying` is shut in, or asleep.
      states: [empty, around, staying]
      groups: {occupied: [around, staying]}
      initial: {empty: 0.9, around: 0.1}
      step: 5s
      dwell: {empty: 3h, around: 30m, staying: 1s}
      next: {empty: around, around: empty, staying: around}
      sensors:
        motion: {type: boolean, p: {empty: 0.0000001, around: 0.02, staying: 0.002}, hold: 25h}
      readings:
        door: {type: boolean, hold: 25h}  # true is shut
      signals:
        swung: {changed: door}
        stirred: {rose: motion}
        since_door: {since: swung}
      when:  # the first rule that matches counts
        - &door_moves  # anyone may come or go, so the usual dwells count
          if: {swung: true}
        - &shut_in  # new motion behind a shut door
          if: {door: true, stirred: true}
          dwell: {empty: 1h, around: 1ms, staying: 1d}
          next: {empty: staying, around: staying, staying: empty}
        - &just_shut  # a motion sensor stays on for up to 2 minutes after someone has left
          if: {door: true, since_door: {below: 125}}
          dwell: {empty: 3d, around: 8m, staying: 1d}
          next: {empty: staying, staying: empty}
        - &still_moving {<<: *shut_in, if: {door: true, motion: true}}
        - &shut {<<: *just_shut, if: {door: true}}
        - &open {if: {door: false}}
        - &door_unheard  # in an outage, whoever was shut in may still be
          if: {since_door: {above: 0}}
          dwell: {staying: 30m}
    predict: [15m]
    switch_at: 0.7
    publish: {min_change: 0.02}
    homeassistant: false  # true makes each room, and the flat, appear in Home Assistant

  bedrooms:
    <<: *rooms
    inputs:
      - {topic: zigbee2mqtt/Bedroom motion, entity: bedroom, fields: {motion: occupancy}}
      - {topic: zigbee2mqtt/Bedroom door, entity: bedroom, fields: {door: contact}}
      - *bridge
    model:
      <<: *room
      when:
        - *door_moves
        - during: 23:00-07:00  # whoever has been seen is taken to sleep there
          dwell: {empty: 3d, around: 1ms, staying: 1d}
          next: {empty: staying, around: staying, staying: empty}
        - *shut_in
        - *just_shut
        - *still_moving
        - *shut
        - *open
        - *door_unheard

  home:
    <<: *rooms
    inputs:
      - {topic: streamfilter/rooms/+/state, any: occupied, entity: flat, sensor: rooms}
      - {topic: streamfilter/bedrooms/+/state, any: occupied, entity: flat, sensor: bedrooms}
    model:
      states: [empty, occupied]
      initial: {empty: 0.9, occupied: 0.1}
      step: 5s
      dwell: {empty: 3h, occupied: 10m}
      sensors:
        rooms: &someone {type: boolean, p: {empty: 0.0000001, occupied: 0.02}, hold: forever}
        bedrooms: *someone
