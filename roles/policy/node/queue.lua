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

-- Slurm renews slurm.jobs at most once a second, so new jobs are added to the count until then.
-- It does not renew it for a job that it refuses, so the count also lapses by itself.
local counted_jobs, counted_at, queued, by_user = nil, 0, {}, {}

local function queued_by_user()
  if counted_jobs ~= slurm.jobs or os.time() > counted_at + 1 then
    counted_jobs, counted_at, queued, by_user = slurm.jobs, os.time(), {}, {}
    for _, job in pairs(slurm.jobs) do
      if job.job_state % 256 < 3 then
        local uid = job.user_id
        queued[uid] = (queued[uid] or 0) + math.max(1, job.array_task_cnt or 1)
        by_user[uid] = by_user[uid] or {}
        table.insert(by_user[uid], job)
      end
    end
  end
  return queued
end

-- A user's jobs that wait, run or are suspended.
local function jobs_of(uid)
  queued_by_user()
  return by_user[uid] or {}
end

local function why_not_queued(job)
  local count, highest = array_of(job)
  if site.array_size and job.array_inx and highest >= site.array_size then
    return ("An array's indexes go up to %d. Start at 0, and add an offset in the script.")
      :format(site.array_size - 1)
  end
  local before = site.jobs_per_user and queued_by_user()[job.user_id] or 0
  if site.jobs_per_user and before + count > site.jobs_per_user then
    return ("You may have %d jobs and array tasks in the queue, and have %d. "
      .. "Wait, or let each task do more."):format(site.jobs_per_user, before)
  end
end

local function count_as_queued(job)
  queued[job.user_id] = (queued[job.user_id] or 0) + array_of(job)
end
