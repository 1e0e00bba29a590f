# Values that older releases took and later ones reject, by key. A value can be an item of a list.
#   from     the first supported release that rejects it
#   now      what it is called now, or what comes closest; without this, it is left out
DebugFlags:
  ExtSensors: {from: "24.05"}
  Filesystem: {from: "22.05"}
  FrontEnd: {from: "25.05"}
  HeteroJobs: {from: "22.05", now: Hetjob}
  Infiniband: {from: "22.05", now: Interconnect}
  NoRealTime: {from: "22.05"}
  SICP: {from: "22.05"}
  TimeCray: {from: "24.05"}
  TresNode: {from: "22.05"}
  Wiki: {from: "22.05"}
PreemptMode:
  CHECKPOINT: {from: "22.05", now: REQUEUE}
PreemptType:
  preempt/job_prio: {from: "22.05", now: preempt/qos}
# Slurm takes NoHold, but not beside the Contain that jobs need to be confined.
PrologFlags:
  NoHold: {from: "22.05"}
SchedulerType:
  sched/hold: {from: "22.05"}
  sched/wiki: {from: "22.05"}
  sched/wiki2: {from: "22.05"}
SelectTypeParameters:
  CR_ALLOCATE_FULL_SOCKET: {from: "23.02"}
SwitchType:
  switch/generic: {from: "22.05"}
TaskPluginParam:
  Boards: {from: "22.05"}
  Cpusets: {from: "22.05"}
  Sched: {from: "22.05"}
TopologyPlugin:
  topology/hypercube: {from: "23.11"}
  topology/node_rank: {from: "22.05"}
