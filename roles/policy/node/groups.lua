-- Holds each job to the limits of the group that it is charged to.

local function is_in(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

-- An account that the policy does not know has only the limits that hold for everybody.
local function group_of(job)
  local name = (job.account or job.default_account or ""):lower()
  return site.groups[name] or {name = name, qos = "guaranteed", guarantee = site.guarantee}
end

local function send_home(job)
  local home = site.has_policy and not job.partition and group_of(job).home
  if home and home ~= site.default_partition then job.partition = home end
end

local function why_closed(group, name)
  local partition = site.partitions[name]
  if not partition then return end
  local own = site.owners[group.name]
  if partition.groups and not is_in(partition.groups, group.name) then
    return ("Partition %s is only for %s, and this job is charged to %s. If you are a member, add "
      .. "--account=%s."):format(name, table.concat(partition.groups, " and "), group.name,
      partition.groups[1])
  elseif group.partitions and not is_in(group.partitions, partition.parent or name)
    and not (own and own.partition == name) then
    return ("Jobs of %s run only in %s. Leave --partition out, or use --account for another group "
      .. "of yours."):format(group.name, table.concat(group.partitions, " and "))
  end
end

local function why_any_closed(group, job)
  for _, name in ipairs(partitions_of(job)) do
    local sentence = why_closed(group, name)
    if sentence then return sentence end
  end
end

local function why_over_cap(group, job, request)
  local gpus = request.gpus
  if request.takes_whole_nodes then
    local least = math.huge
    for _, name in ipairs(partitions_of(job)) do
      least = math.min(least, site.partitions[name] and site.partitions[name].least_gpus or 0)
    end
    gpus = least < math.huge and math.max(gpus, least * request.nodes) or gpus
  end
  if group.cap and gpus > group.cap then
    return ("Members of %s may hold %d GPU(s) at a time, and this job would hold %d. Ask for "
      .. "fewer."):format(group.name, group.cap, gpus)
  end
end

local function limit_time(group, job)
  if not group.minutes then return end
  local asked = given(job.time_limit, slurm.NO_VAL)
  if (given(job.time_min, slurm.NO_VAL) or asked or 0) > group.minutes then
    return ("Jobs of %s run for at most %s. Lower --time, and save checkpoints."):format(
      group.name, duration(group.minutes)), slurm.ESLURM_INVALID_TIME_LIMIT
  end
  local minutes = math.min(asked or group.minutes, group.minutes)
  if not asked then
    if site.lane and job.qos == "interactive" then minutes = math.min(minutes, site.lane.minutes) end
    for _, name in ipairs(partitions_of(job)) do
      minutes = math.min(minutes, (site.partitions[name] or {}).default_minutes or minutes)
    end
  end
  job.time_limit = minutes
end

local function apply_group_limits(job, request)
  if not site.has_group_limits then return end
  local group = group_of(job)
  local sentence = why_any_closed(group, job) or why_over_cap(group, job, request)
  if sentence then return sentence end
  return limit_time(group, job)
end

-- The same for a waiting job that its user changes. `change` holds only what is new.
local function why_not_for_group(change, record)
  if not site.has_group_limits and not site.owners_preempt then return end
  if change.account and change.account ~= record.account then
    return "A job cannot move to another group. Cancel it, and submit it again."
  elseif change.partition and record.qos == "owner" then
    return "This job waits for its group's own nodes. Cancel it, and submit it again."
  end
  return change.partition and why_any_closed(group_of(record), change)
end

-- Whether a budget of the job's is spent, and what to tell its user. The head lists each budget
-- that is nearly spent: the group, the uid or *, when the period ends, the state, and a sentence.
local function budget_of(group, job)
  local file = group.has_budget and io.open(site.budgets_file)
  if not file then return false end
  local text = "\n" .. file:read("*a")
  file:close()
  local is_spent, sentences = false, {}
  for _, who in ipairs({"*", ("%d"):format(job.user_id)}) do
    local _, last = text:find(("\n%s|%s|"):format(group.name, who), 1, true)
    local ends, state, sentence = text:match("^(%d+)|(%a+)|([^\n]*)", (last or #text) + 1)
    if ends and os.time() < tonumber(ends) then
      is_spent, sentences[#sentences + 1] = is_spent or state == "spent", sentence
    end
  end
  return is_spent, sentences[1] and table.concat(sentences, " ")
end
