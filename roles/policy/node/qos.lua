-- Chooses each job's QOS.

local function interactive(job, gpus, is_spent)
  local lane = site.lane
  if not lane then
    return nil, "This cluster has no interactive lane. Leave --qos out."
  elseif job.script then
    return nil, "The interactive lane is for srun and salloc. Leave --qos out."
  elseif is_spent and gpus > 0 then
    return nil, "The budget is spent, so GPUs can only be borrowed. Leave --qos out."
  elseif gpus > lane.gpus or (given(job.time_limit, slurm.NO_VAL) or 0) > lane.minutes then
    return nil, ("The interactive lane allows %d GPU(s) for %s. Ask for less, or leave --qos out.")
      :format(lane.gpus, duration(lane.minutes))
  end
  return "interactive"
end

-- Slurm renews slurm.jobs at most once a second, so what was granted since is kept here.
local known_jobs, granted = nil, {}

local function granted_lately(qos)
  if known_jobs ~= slurm.jobs then known_jobs, granted = slurm.jobs, {} end
  granted[qos] = granted[qos] or {}
  return granted[qos]
end

-- The GPUs of a user's jobs in one guarantee that wait, run or are suspended.
local function claimed_by(uid, qos)
  local sum = granted_lately(qos)[uid] or 0
  for _, other in ipairs(queue_of(uid).jobs) do
    if other.qos == qos and other.job_state % 256 < 3 then
      local gpus = tonumber((other.tres_fmt_req_str or ""):match("gres/gpu=(%d+)") or 0)
      sum = sum + gpus * math.max(1, other.array_task_cnt or 1)
    end
  end
  return sum
end

-- What the user has asked for, if anything. Which guarantee is theirs is not for them to say.
local function qos_asked_by(job)
  -- `normal` has no limits, so it means the default, and so does a list, which could hold it.
  local asked = given((job.qos or ""):lower():match("^[%w_.-]+$"), "normal")
  return asked and (asked == "owner" or asked:find("^guaranteed%-")) and "guaranteed" or asked
end

-- The QOS, and a sentence for the user. With no QOS, the sentence is a refusal.
local function choose_qos(job, request, group, is_spent)
  local asked, gpus, guarantee = qos_asked_by(job), request.gpus, group.guarantee
  local is_over = guarantee and gpus > guarantee
  local warning = (" It may be preempted%s: it then %s."):format(
    has_own_nodes(job, request, group) and site.owners_preempt and ", except on your own nodes"
      or "", fate_of(job))
  -- A shard keeps a GPU busy, and a whole node comes with all of its own.
  local is_shared, is_whole = request.has_shards, request.takes_whole_nodes
  local is_barred = is_spent and (gpus > 0 or is_whole)
  if asked == "interactive" then
    return interactive(job, gpus, is_spent)
  elseif asked == "cpu" and gpus > 0 then
    return nil, "The QOS cpu is for jobs without GPUs. Leave --qos out."
  elseif asked == "borrowed" and not site.lends then
    return nil, "This cluster lends no GPUs. Leave --qos out."
  elseif is_barred and asked == "guaranteed" then
    return nil, "The budget is spent, so GPUs can only be borrowed. Leave --qos out."
  elseif is_over and (asked == "guaranteed" or not site.lends) then
    return nil, ("You are guaranteed %d GPU(s), and this job asks for %d. Ask for fewer%s."):format(
      guarantee, gpus, site.lends and ", or leave --qos out to borrow them" or "")
  elseif asked == "guaranteed" and is_shared and site.lends then
    return nil, "Shards always borrow their GPU. Leave --qos out."
  elseif asked and asked ~= "borrowed" and asked ~= "guaranteed" then
    return asked
  elseif asked == "guaranteed" or not site.lends then
    return gpus == 0 and not is_whole and "cpu" or group.qos
  elseif asked or is_over or is_shared or is_barred or is_whole and guarantee then
    return "borrowed", "This job borrows idle GPUs." .. warning
  elseif gpus == 0 and not is_whole then
    return "cpu"
  elseif not guarantee then
    return group.qos
  end
  local has_room = claimed_by(job.user_id, group.qos) + gpus <= guarantee
  if has_room and not job.array_inx or group.cap == guarantee then
    return group.qos
  elseif has_room and job.begin_time == 0 then
    -- Time for the head to move the array's first tasks into the guarantee.
    job.begin_time = os.time() + 20
  end
  return "borrowed", ("Beyond your %d guaranteed GPU(s), this job borrows."):format(guarantee)
    .. warning .. " To wait instead, add --qos=guaranteed."
end

local function apply_policy(job, request)
  if not site.has_policy then return end
  local group = group_of(job)
  local is_spent, notice = budget_of(group, job)
  if notice then slurm.log_user("%s", notice) end
  if claims_own_nodes(job, group) and qos_asked_by(job) ~= "borrowed" then
    job.qos = "owner"
    return
  end
  local qos, said = choose_qos(job, request, group, is_spent)
  if not qos then return said end
  if said then slurm.log_user("%s", said) end
  job.qos = qos
  if qos == group.qos then
    granted_lately(qos)[job.user_id] = (granted_lately(qos)[job.user_id] or 0) + request.gpus
  end
  warn_of_owners(job, request, group)
  if has_own_nodes(job, request, group) then
    job.partition = site.owners[group.name].partition .. "," .. table.concat(partitions_of(job), ",")
  end
end

-- The same for a waiting job that its user changes.
local function change_qos(change, record)
  if not site.has_policy or not change.qos then return end
  local group = group_of(record)
  if change.qos == "guaranteed" and not budget_of(group, record) then
    change.qos = group.qos
  elseif change.qos ~= "cpu" and not (change.qos == "borrowed" and site.lends) then
    return "A job cannot move to that QOS. Cancel it, and submit it again."
  end
end
