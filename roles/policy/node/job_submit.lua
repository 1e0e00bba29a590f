-- Chooses each job's QOS, and refuses what could never run. `site` is defined above.

local function given(value, unset)
  return value ~= unset and value or nil
end

local function duration(minutes)
  return string.format("%d-%02d:%02d:00", math.floor(minutes / 1440),
    math.floor(minutes / 60) % 24, minutes % 60)
end

-- From "gres:gpu:a100:2", "gres/gpu:2" or "gres/gpu:a100=2": the count for each type.
local function gpus_in(request)
  local counts = {}
  for item in (request or ""):gmatch("[^,]+") do
    local rest = item:gsub("^gres[:/]", ""):gsub("=", ":"):match("^gpu(.*)")
    if rest == "" or (rest and rest:sub(1, 1) == ":") then
      local kind = rest:gsub(":%d+$", ""):match("^:(.+)") or "any"
      counts[kind] = (counts[kind] or 0) + tonumber(rest:match(":(%d+)$") or 1)
    end
  end
  return counts
end

-- The least that the job can run with: GPUs in all, by type, and on one node by type.
local function gpus_of(job)
  local nodes, tasks = given(job.min_nodes, slurm.NO_VAL) or 1, given(job.num_tasks, slurm.NO_VAL)
  local sum, total, on_one = 0, {}, {}
  local times = {tres_per_job = 1, tres_per_node = nodes, tres_per_socket = nodes,
    tres_per_task = tasks or 1}
  for field, factor in pairs(times) do
    local here = 0
    for kind, count in pairs(gpus_in(job[field])) do
      here, total[kind] = here + count * factor, math.max(total[kind] or 0, count * factor)
      if field ~= "tres_per_job" then on_one[kind] = math.max(on_one[kind] or 0, count) end
    end
    sum = math.max(sum, here)
  end
  return sum, total, on_one
end

local function why_not(job, name)
  local limits = site.partitions[name]
  if not limits then
    local names = {}
    for known in pairs(site.partitions) do names[#names + 1] = known end
    table.sort(names)
    return ("There is no partition %s. Leave --partition out, or use one of: %s."):format(
      name, table.concat(names, ", "))
  end
  local minutes = given(job.time_min, slurm.NO_VAL) or given(job.time_limit, slurm.NO_VAL)
  if limits.minutes and minutes and minutes > limits.minutes then
    return ("Jobs in %s run for at most %s. Lower --time, and save checkpoints."):format(
      name, duration(limits.minutes)), slurm.ESLURM_INVALID_TIME_LIMIT
  end
  local _, total, on_one = gpus_of(job)
  for kind, count in pairs(total) do
    local what = kind == "any" and "GPUs" or kind .. " GPUs"
    if not limits.total[kind] then
      local kinds = {}
      for known in pairs(limits.total) do kinds[#kinds + 1] = known ~= "any" and known or nil end
      table.sort(kinds)
      return ("Partition %s has no %s. Name no type, or one of: %s."):format(
        name, what, table.concat(kinds, ", "))
    elseif (on_one[kind] or 0) > limits.most[kind] then
      return ("No node in %s has more than %d %s. Ask for fewer, or spread them with --nodes.")
        :format(name, limits.most[kind], what)
    elseif count > limits.total[kind] then
      return ("Partition %s has only %d %s. Ask for fewer."):format(name, limits.total[kind], what)
    end
  end
  if (given(job.min_nodes, slurm.NO_VAL) or 1) > limits.nodes then
    return ("Partition %s has only %d nodes. Lower --nodes."):format(name, limits.nodes)
  elseif (given(job.cpus_per_task, slurm.NO_VAL16) or 1) > limits.cpus then
    return ("No node in %s has more than %d CPUs. Lower --cpus-per-task."):format(name, limits.cpus)
  elseif (given(job.min_mem_per_node, slurm.NO_VAL64) or 0) > limits.memory then
    return ("No node in %s has more than %dM for jobs. Lower --mem."):format(name, limits.memory)
  end
end

local function interactive(job, gpus)
  local lane = site.lane
  if not lane then
    return nil, "This cluster has no interactive lane. Leave --qos out."
  elseif job.script then
    return nil, "The interactive lane is for srun and salloc. Leave --qos out."
  elseif gpus > lane.gpus or (given(job.time_limit, slurm.NO_VAL) or 0) > lane.minutes then
    return nil, ("The interactive lane allows %d GPU(s) for %s. Ask for less, or leave --qos out.")
      :format(lane.gpus, duration(lane.minutes))
  end
  return "interactive"
end

-- Slurm renews slurm.jobs at most once a second, so what was granted since is kept here.
local known_jobs, granted = nil, {}

local function granted_lately()
  if known_jobs ~= slurm.jobs then known_jobs, granted = slurm.jobs, {} end
  return granted
end

-- The GPUs of a user's guaranteed jobs that wait, run or are suspended.
local function claimed_by(uid)
  local sum = granted_lately()[uid] or 0
  for _, other in pairs(slurm.jobs) do
    if other.user_id == uid and other.job_state % 256 < 3 and other.qos == "guaranteed" then
      local gpus = tonumber((other.tres_fmt_req_str or ""):match("gres/gpu=(%d+)") or 0)
      sum = sum + gpus * math.max(1, other.array_task_cnt or 1)
    end
  end
  return sum
end

-- The QOS, and a sentence for the user. With no QOS, the sentence is a refusal.
local function choose(job)
  -- `normal` has no limits, so it means the default, and so does a list, which could hold it.
  local asked, gpus = given((job.qos or ""):lower():match("^[%w_-]+$"), "normal"), gpus_of(job)
  local is_over = site.guarantee and gpus > site.guarantee
  local warning = (" It may be preempted: it then gets a signal and %d s, and %s."):format(
    site.grace, job.script and job.requeue ~= 0 and "is requeued" or "is cancelled")
  if asked == "interactive" then
    return interactive(job, gpus)
  elseif asked == "cpu" and gpus > 0 then
    return nil, "The QOS cpu is for jobs without GPUs. Leave --qos out."
  elseif asked == "borrowed" and not site.lends then
    return nil, "This cluster lends no GPUs. Leave --qos out."
  elseif is_over and (asked == "guaranteed" or not site.lends) then
    return nil, ("You are guaranteed %d GPU(s), and this job asks for %d. Ask for fewer%s."):format(
      site.guarantee, gpus, site.lends and ", or leave --qos out to borrow them" or "")
  end
  -- A shard keeps a GPU busy, and a whole node comes with all of its own.
  local has_shards = ((job.tres_per_node or "") .. (job.tres_per_job or "")):find("shard")
  local is_whole = job.shared == 0
  if asked == "guaranteed" and has_shards and site.lends then
    return nil, "Shards always borrow their GPU. Leave --qos out."
  elseif asked and asked ~= "borrowed" then
    return gpus == 0 and not is_whole and asked == "guaranteed" and "cpu" or asked
  elseif not site.lends then
    return gpus == 0 and not is_whole and "cpu" or "guaranteed"
  elseif asked or is_over or has_shards or is_whole then
    return "borrowed", "This job borrows idle GPUs." .. warning
  elseif gpus == 0 then
    return "cpu"
  end
  local has_room = claimed_by(job.user_id) + gpus <= site.guarantee
  if has_room and not job.array_inx then
    return "guaranteed"
  elseif has_room and job.begin_time == 0 then
    -- Time for tend-borrowers to move the array's first tasks into the guarantee.
    job.begin_time = os.time() + 20
  end
  return "borrowed", ("Beyond your %d guaranteed GPU(s), this job borrows."):format(site.guarantee)
    .. warning .. " To wait instead, add --qos=guaranteed."
end

local function refuse(sentence, code)
  slurm.log_user("%s", sentence)
  return code or slurm.ESLURM_ACCOUNTING_POLICY or slurm.ERROR
end

function slurm_job_submit(job, _, uid)
  if uid == 0 then return slurm.SUCCESS end
  local partitions, fits, sentence, code = job.partition or site.default_partition or "", false
  for name in partitions:gmatch("[^,]+") do
    local reason, number = why_not(job, name)
    fits, sentence, code = fits or not reason, sentence or reason, code or number
  end
  if sentence and not fits then return refuse(sentence, code) end

  local qos, said = choose(job)
  if not qos then return refuse(said) end
  if said then slurm.log_user("%s", said) end
  job.qos = qos
  if qos == "guaranteed" then
    granted_lately()[job.user_id] = (granted_lately()[job.user_id] or 0) + gpus_of(job)
  end
  local owner = site.owners[job.account or job.default_account or ""]
  if owner and partitions == owner.within and not why_not(job, owner.partition) then
    job.partition = owner.partition .. "," .. partitions
  end
  return slurm.SUCCESS
end

function slurm_job_modify(change, _, _, uid)
  local open = {guaranteed = true, cpu = true, borrowed = site.lends}
  if uid ~= 0 and change.qos and not open[change.qos] then
    return refuse("A job cannot move to that QOS. Cancel it, and submit it again.")
  end
  return slurm.SUCCESS
end
