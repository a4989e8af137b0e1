-- Finds a file's separator, by reading its first records with each candidate.

local separator = {}

-- In order of preference.
local CANDIDATES = { "\t", ";", ",", "|", "  ", " " }
local HEAD_START = 3
local SPACED_WITH_DELIMITERS = 0.1

local NOT_NUMBERS = { missing = true, placeholder = true, word = true }

---Whether the record starts as a comment does. "# of rooms" is a column's name.
---@param record table
---@return boolean
function separator.is_comment(record)
  return not record.quoted[1] and record[1]:sub(1, 1) == "#" and not record[1]:find "^# of "
end

---The commonest number of cells, and of equally common ones the largest.
---@param records table[]
---@return integer
function separator.usual_width(records)
  local counts, usual = { [0] = 0 }, 0
  for _, record in ipairs(records) do
    local width = #record
    -- Comments count for little, as there may be more of them than rows.
    counts[width] = (counts[width] or 0) + (separator.is_comment(record) and 1 / #records or 1)
    if counts[width] > counts[usual] or counts[width] == counts[usual] and width > usual then usual = width end
  end
  return usual
end

-- How many signs of another separator the record's cells hold, and how many of the cells are numbers.
local function inspect(source, record)
  local foreign, numbers = 0, 0
  for i, text in ipairs(record) do
    local kind = source:kind(text)
    if not NOT_NUMBERS[kind] then
      numbers = numbers + 1
    elseif not record.quoted[i] then
      local _, delimiters = text:gsub("[\t;,|]", "")
      foreign = foreign + delimiters + (text:find "^[0-9.-]+ +[0-9.-]+$" and 1 or 0)
    end
  end
  return foreign, numbers
end

-- Each record of the usual width scores up to 1, less the more it seems to be split by something else.
local function judge(source, candidate, records)
  local verdict = { separator = candidate, records = records, score = 0, numbers = 0, rows = 0, line = math.huge }
  local width, spaced, others = separator.usual_width(records), candidate:sub(1, 1) == " ", 0
  for i, record in ipairs(width > 1 and records or {}) do
    if #record == width then
      local foreign, numbers = inspect(source, record)
      local share = spaced and foreign > 0 and SPACED_WITH_DELIMITERS or (width - 1) / (width - 1 + foreign)
      verdict.score, verdict.numbers, verdict.rows = verdict.score + share, verdict.numbers + numbers, verdict.rows + 1
      if #(records[i + 1] or record) == width then verdict.line = math.min(verdict.line, record.line) end
    elseif verdict.rows > 0 and #record == 1 and not separator.is_comment(record) then
      others = others + 1
    end
  end
  -- One column of text has spaces, and the odd comma, too.
  local is_text = spaced and verdict.numbers < verdict.rows - 1 and (others > 0 or verdict.line ~= records[1].line)
  if verdict.rows > 0 and others <= verdict.rows and not is_text then return verdict end
end

-- Whether each line is one number, below at most a name.
local function is_one_column(source, lines)
  for i, line in ipairs(lines) do
    local is_name = i == 1 and not line[1]:find "[\t,|]"
    if #line > 1 or source:kind(line[1]) == "word" and not is_name then return false end
  end
  return #lines > 1
end

-- Without one, two spaces would still split lines after a quoted cell.
local function has_wide_gap(source, first_line)
  for _, line in ipairs((source:sample("\n", first_line))) do
    if line[1]:find "  " or line[1]:find "\t" then return true end
  end
  return false
end

---@param source gtrain.Source
---@param first_line integer
---@return string separator
---@return table[] records The sample that it gives.
---@return string? problem What ended the sample early.
function separator.detect(source, first_line)
  if source.options.decimal == "," then
    local lines, problem = source:sample(";", first_line)
    if is_one_column(source, lines) then return ";", lines, problem end
  end
  local verdicts, earliest = {}, math.huge
  for _, candidate in ipairs(CANDIDATES) do
    local records, problem = source:sample(candidate, first_line)
    local verdict = (candidate ~= "  " or has_wide_gap(source, first_line)) and judge(source, candidate, records)
    if verdict then
      verdict.problem = problem
      verdicts[#verdicts + 1], earliest = verdict, math.min(earliest, verdict.line)
    end
  end
  local best
  for _, verdict in ipairs(verdicts) do
    -- The right separator also splits the header, so its table starts first.
    if verdict.line == earliest then verdict.score = verdict.score * HEAD_START end
    if not best or verdict.score > best.score or verdict.score == best.score and verdict.numbers > best.numbers then
      best = verdict
    end
  end
  if not best then return ",", source:sample(",", first_line) end
  return best.separator, best.records, best.problem
end

return separator
