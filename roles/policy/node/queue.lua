-- Keeps one user's jobs from filling the controller's table, which would lock everybody out.

-- The number of tasks and the last index of an array such as 1,3,10-20:2%4.
local function array_of(job)
  local count, highest = 0, 0
  for item in (job.array_inx or ""):gsub("%%.*", ""):gmatch("[^,]+") do
    local first, last, step = item:match("(%d+)%-?(%d*):?(%d*)")
    first = tonumber(first or 0)
    last, step = tonumber(last or "") or first, math.max(1, tonumber(step or "") or 1)
    count, highest = count + math.floor((last - first) / step) + 1, math.max(highest, last)
  end
  return math.max(1, count), highest
end

-- Reading a job's field is slow, and its user never changes, so each job is asked that once.
local user_of, remembered = {}, 0

local function find_jobs(uid)
  local found, total = {jobs = {}, count = 0}, 0
  for id, job in pairs(slurm.jobs) do
    local user = user_of[id]
    if not user then
      user = job.user_id
      user_of[id], remembered = user, remembered + 1
    end
    if user == uid and job.job_state % 256 < 3 then
      table.insert(found.jobs, job)
      found.count = found.count + math.max(1, job.array_task_cnt or 1)
    end
    total = total + 1
  end
  if remembered > 2 * total + 1000 then user_of, remembered = {}, 0 end
  return found
end

-- Slurm renews slurm.jobs at most once a second, so new jobs are added to the count until then.
-- It does not renew it for a job that it refuses, so the count also lapses by itself.
local counted_jobs, counted_at, queues = nil, 0, {}

-- A user's jobs that wait, run or are suspended, and how many they are with all arrays' tasks.
local function queue_of(uid)
  if counted_jobs ~= slurm.jobs or os.time() > counted_at + 1 then
    counted_jobs, counted_at, queues = slurm.jobs, os.time(), {}
  end
  queues[uid] = queues[uid] or find_jobs(uid)
  return queues[uid]
end

local function why_not_queued(job)
  local count, highest = array_of(job)
  if site.array_size and job.array_inx and highest >= site.array_size then
    return ("An array's indexes go up to %d. Start at 0, and add an offset in the script.")
      :format(site.array_size - 1)
  end
  local before = site.jobs_per_user and queue_of(job.user_id).count or 0
  if site.jobs_per_user and before + count > site.jobs_per_user then
    return ("You may have %d jobs and array tasks in the queue, and have %d. "
      .. "Wait, or let each task do more."):format(site.jobs_per_user, before)
  end
end

local function count_as_queued(job)
  local queue = queues[job.user_id]
  if queue then queue.count = queue.count + array_of(job) end
end
