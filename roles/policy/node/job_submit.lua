-- The two functions that Slurm calls.

-- Each step may change the job, and returns the sentence with which it is refused, if it is.
-- The policy comes last, because it notes what it has granted.
local STEPS = {apply_group_limits, why_nowhere, why_too_many_cpus, why_not_queued,
  avoid_gpus_per_task, place_cpu_job, apply_policy}

local function refuse(sentence, code)
  slurm.log_user("%s", sentence)
  return code or slurm.ESLURM_ACCOUNTING_POLICY or slurm.ERROR
end

function slurm_job_submit(job, _, uid)
  if uid ~= 0 then
    name_parents(job)
    send_home(job)
  end
  local request = request_of(job)
  give_shares(job, request)
  if uid == 0 then return slurm.SUCCESS end
  for _, step in ipairs(STEPS) do
    local sentence, code = step(job, request)
    if sentence then return refuse(sentence, code) end
  end
  count_as_queued(job)
  return slurm.SUCCESS
end

function slurm_job_modify(change, record, _, uid)
  if uid == 0 then return slurm.SUCCESS end
  local sentence = why_not_for_group(change, record) or change_qos(change, record)
    or place_changed_job(change, record)
  return sentence and refuse(sentence) or slurm.SUCCESS
end
