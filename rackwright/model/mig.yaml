# How a card divides. Profiles are in the order of the names in gpus.yaml:
# the driver's id for each, the memory slots that it takes, and the slots where it may start.
seven:
  slices: 7
  profiles:
    - {id: 19, slots: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
    - {id: 15, slots: 2, starts: [0, 2, 4, 6]}
    - {id: 14, slots: 2, starts: [0, 2, 4]}
    - {id: 9, slots: 4, starts: [4, 0]}
    - {id: 5, slots: 4, starts: [0]}
    - {id: 0, slots: 8, starts: [0]}
four:
  slices: 4
  profiles:
    - {id: 14, slots: 1, starts: [0, 1, 2, 3]}
    - {id: 5, slots: 2, starts: [0, 2]}
    - {id: 0, slots: 4, starts: [0]}
