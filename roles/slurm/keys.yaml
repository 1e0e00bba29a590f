# The keys that slurm.conf accepts, by the first and last release that reads them.
- first: "22.05"
  last: "22.05"
  keys: >-
    SlurmctldPlugstack
- first: "22.05"
  last: "23.02"
  keys: >-
    ExtSensorsFreq ExtSensorsType JobCredentialPrivateKey JobCredentialPublicCertificate
- first: "22.05"
  last: "23.11"
  keys: >-
    CoreSpecPlugin PowerParameters PowerPlugin
- first: "22.05"
  last: "24.11"
  keys: >-
    GetEnvTimeout
- first: "22.05"
  last: "25.05"
  keys: >-
    AccountingStorageLoc AccountingStorageUser
- first: "22.05"
  keys: >-
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost
    AccountingStorageHost AccountingStorageParameters AccountingStoragePass AccountingStoragePort
    AccountingStorageTRES AccountingStorageType AccountingStoreFlags AccountingStoreJobComment
    AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInfinibandType
    AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType AllowSpecResourcesUsage
    AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr BackupController BatchStartTimeout
    BcastExclude BcastParameters BurstBufferParameters BurstBufferType CliFilterPlugins ClusterName
    CommunicationParameters CompleteWait ControlAddr ControlMachine CpuFreqDef CpuFreqGovernors
    CredType CryptoType DebugFlags DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode
    DependencyParameters DisableRootJobs
    EioTimeout EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld FairShareDampeningFactor
    FastSchedule FederationParameters FirstJobId GpuFreqDef GresTypes GroupUpdateForce
    GroupUpdateTime HealthCheckInterval HealthCheckNodeState HealthCheckProgram InactiveLimit
    InteractiveStepOptions JobAcctGatherFrequency JobAcctGatherParams JobAcctGatherType JobCompHost
    JobCompLoc JobCompParams JobCompPass JobCompPort JobCompType JobCompUser JobContainerType
    JobFileAppend JobRequeue JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait LaunchParameters
    LaunchType Licenses LogTimeFormat MailDomain MailProg MaxArraySize MaxDBDMsgs MaxJobCount
    MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount MaxStepCount MaxTasksPerNode MCSParameters
    MCSPlugin MessageTimeout MinJobAge MpiDefault MpiParams NodeFeaturesPlugins OverTimeLimit
    PluginDir PlugStackConfig PreemptExemptTime PreemptMode PreemptType PrEpParameters PrEpPlugins
    PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge
    PriorityParameters PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityType
    PriorityUsageResetPeriod PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare
    PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData
    ProctrackType Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit
    RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun
    ResvProlog ReturnToService RoutePlugin SallocDefaultCommand SbcastParameters
    SchedulerParameters SchedulerTimeSlice SchedulerType ScronParameters SelectType
    SelectTypeParameters SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldLogFile
    SlurmctldParameters SlurmctldPidFile SlurmctldPort SlurmctldPrimaryOffProg
    SlurmctldPrimaryOnProg SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdLogFile
    SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug SlurmdTimeout
    SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SrunEpilog SrunPortRange SrunProlog
    StateSaveLocation SuspendExcNodes SuspendExcParts SuspendProgram SuspendRate SuspendTime
    SuspendTimeout SwitchParameters SwitchType TaskEpilog TaskPlugin TaskPluginParam TaskProlog
    TCPTimeout TmpFS TopologyParam TopologyPlugin TrackWCKey TreeWidth UnkillableStepProgram
    UnkillableStepTimeout UsePAM VSizeFactor WaitTime X11Parameters
- first: "23.02"
  keys: >-
    MaxBatchRequeue PreemptParameters SuspendExcStates
- first: "24.05"
  keys: >-
    HashPlugin TLSParameters TLSType
- first: "24.11"
  keys: >-
    CertmgrParameters CertmgrType DataParserParameters
- first: "25.05"
  keys: >-
    CertgenParameters CertgenType EpilogTimeout PrologTimeout
- first: "25.11"
  keys: >-
    CliFilterParameters HttpParserType JobCompPassScript MetricsType NamespaceType UrlParserType
- first: "26.05"
  keys: >-
    HealthCheckTimeout LicenseParameters MetricsAuthUsers MetricsParameters PowerAction
    SlurmctldHttpAuthParameters SlurmdHttpAuthParameters
- first: "26.11"
  keys: >-
    DefRuntimePlugin SerializerParameters SerializerPlugins SlurmrestdHttpAuthParameters
    SlurmrestdParameters SlurmstepdParameters
