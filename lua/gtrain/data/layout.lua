-- Finds where a file's table starts, how wide it is, and whether it has a header.
-- It looks at up to the first 400 rows. A header is a first row of words that stand above numbers, do not recur, or are
-- named by an option.
local separator = require "gtrain.data.separator"

local FIRST_YEAR, LAST_YEAR = 1800, 2200

local function trim(text) return text:match("^.*[^ \t]", text:find "[^ \t]" or 1) or "" end

-- How many cells hold anything, and the position of the last that does.
local function filled(record)
  local count, last = 0, 0
  for i, text in ipairs(record) do
    if text ~= "" then count, last = count + 1, i end
  end
  return count, last
end

-- Notes each cell as "number", "word" or "missing", and the value of each number.
local function classify(source, record)
  record.kinds, record.values = {}, {}
  for i, text in ipairs(record) do
    local kind, point, comma = source:kind(trim(text))
    if point == point or comma == comma then kind, record.values[i] = "number", point == point and point or comma end
    record.kinds[i] = kind == "placeholder" and "missing" or kind
  end
end

-- Which columns hold mostly numbers below record `at`, and whether any of those numbers has a fraction.
local function numeric_columns(records, at, width)
  local numeric, fractions = {}, false
  for column = 1, width do
    local balance, any = 0, false
    for i = at + 1, #records do
      local kind, value = records[i].kinds[column], records[i].values[column]
      balance = balance + (kind == "number" and 1 or kind == "word" and -1 or 0)
      any, fractions = any or value ~= nil, fractions or value ~= nil and value % 1 ~= 0
    end
    numeric[column] = any and balance >= 0
  end
  return numeric, fractions
end

-- Numbers that could be names: 0, 1, 2 as pandas writes them, or 2019, 2020.
local function counts_up(numbers, has_fractions_below)
  for i = 2, #numbers do
    if numbers[i] ~= numbers[i - 1] + 1 then return false end
  end
  if #numbers < 2 or numbers[1] % 1 ~= 0 then return false end
  if numbers[1] == 0 then return #numbers > 2 and has_fractions_below end
  return numbers[1] >= FIRST_YEAR and numbers[1] <= LAST_YEAR
end

local function recurs_below(records, at)
  for i = at + 1, #records do
    for column, text in ipairs(records[at]) do
      if text ~= "" and records[i][column] == text then return true end
    end
  end
  return false
end

local function has_expected_name(source, record)
  for _, text in ipairs(record) do
    if source.expected_names[trim(text)] then return true end
  end
  return false
end

---Whether record `at` is a header: "yes", "no", "likely" (nothing speaks against it) or "unclear".
---@return string verdict
---@return integer? column The one that makes it unclear.
local function judge_header(source, records, at, width)
  if has_expected_name(source, records[at]) then return "yes" end
  local record, words, numbers, first_word, first_number = records[at], 0, {}, nil, nil
  local numeric, fractions = numeric_columns(records, at, width)
  local has_word = false
  for column, kind in ipairs(record.kinds) do
    has_word = has_word or kind == "word"
    if kind == "word" and numeric[column] then words, first_word = words + 1, first_word or column end
    if kind == "number" then numbers[#numbers + 1], first_number = record.values[column], first_number or column end
  end
  local could_be_names = counts_up(numbers, fractions and #records - at > 2)
  -- One word above numbers may be a stray, if the rest of the line looks like the rows below.
  if words == 1 and #numbers == 0 and recurs_below(records, at) then return "unclear", first_word end
  if words > #numbers or words > 0 and could_be_names then return "yes" end
  if words > 0 or could_be_names then return "unclear", first_word or first_number end
  return (#numbers > 0 or not has_word or recurs_below(records, at)) and "no" or "likely"
end

-- The width, the fewest cells that a row may have, and the usual number of cells that hold anything.
local function measure(records, pad)
  local width, least, counts = separator.usual_width(records), 1, {}
  for _, record in ipairs(pad and records or {}) do width = math.max(width, #record) end
  for _, record in ipairs(records) do
    if #record == width then
      local count, last = filled(record)
      counts[#counts + 1], least = count, math.max(least, last)
    end
  end
  table.sort(counts)
  return width, pad and 1 or least, counts[#counts // 2 + 1]
end

local function fits(record, width, least) return #record >= least and select(2, filled(record)) <= width end

-- numpy writes its header as a comment; "#" may also be the first column's name.
local function header_in_comment(record, width)
  local names = table.move(record, 1, #record, 1, { line = record.line })
  if names[1] == "#" and #names == width + 1 then table.remove(names, 1) end
  names[1] = names[1]:match "^# +(.*)" or names[1]
  return #names == width and names or nil
end

local function could_be_row(record, width, least)
  if separator.is_comment(record) or not fits(record, width, least) then return false end
  return record.kinds[1] ~= "word" or filled(record) > 1
end

local function looks_like_title(record, width, least, usual)
  local is_remark = separator.is_comment(record) and (record[1]:find "^# " or record[1] == "#" and #record ~= width)
  return is_remark or not fits(record, width, least) or 2 * filled(record) <= usual and usual > 1
end

-- A title as wide as the table shows only by the header below it, which is fuller or set apart.
local function header_follows(source, records, at, width)
  local record, following = records[at], records[at + 1]
  if next(following.values) or has_expected_name(source, record) then return false end
  local stands_out = following.after_blank or filled(following) > filled(record)
  return stands_out and judge_header(source, records, at, width) ~= "no"
    and judge_header(source, records, at + 1, width) == "yes"
end

-- Above a header that its types prove, all is title. Without one, whatever could be a row must be kept.
local function find_start(source, records)
  local width, least, usual = measure(records, source.options.pad)
  local start = 1
  while start < #records
    and (looks_like_title(records[start], width, least, usual) or header_follows(source, records, start, width)) do
    start = start + 1
  end
  if judge_header(source, records, start, width) == "yes" then return start end
  while start > 1 and could_be_row(records[start - 1], width, least) do start = start - 1 end
  local above = records[start - 1]
  if above and not records[start].after_blank and not separator.is_comment(above)
    and (filled(above) > 1 or width == 2 or above.kinds[1] == "number") then
    local remedy = #above == width - 1 and "row_names = true if column 1 has no name"
      or ("skip = %d"):format(above.line - 1)
    if #above == 1 and width == 2 then remedy = 'decimal = "," for one column of decimal commas, or ' .. remedy end
    source:fail("line %d has %d cell%s, but line %d has %d. If line %d is a title, give skip = %d; if it is the "
      .. "header, give the right separator, or %s", above.line, #above, #above == 1 and "" or "s",
      records[start].line, #records[start], above.line, records[start].line - 1, remedy)
  end
  return start
end

local function find_header(source, records, start, width)
  local record, wanted = records[start], source.options.header
  if source.options.header_rows then return record end
  if wanted == false then return nil end
  local verdict, column = judge_header(source, records, start, width)
  if verdict == "likely" and source.expects_header == false then verdict = "no" end
  local above = records[start - 1]
  if verdict == "no" and above and separator.is_comment(above) and header_in_comment(above, width) then
    return header_in_comment(above, width)
  end
  if verdict == "unclear" and not wanted then
    source:fail("line %d, column %d holds '%s', so the line could be a header or a row; give header = true or false",
      record.line, column, record[column])
  end
  return (wanted or verdict ~= "no") and record or nil
end

local function numbers_the_rows(records, from)
  local first = records[from].values[1]
  for i = from, #records do
    if not first or first > 1 or records[i].values[1] ~= first + i - from then return false end
  end
  return true
end

-- R's write.table and pandas' to_string start each row with its name, and leave that column out of the header.
local function name_row_column(source, records)
  local asked, header = source.options.row_names, records[1]
  if asked == false or source.options.header == false or #records < 2 then return end
  local _, width = measure(table.move(records, 2, #records, 1, {})) -- without empty last columns
  if #header ~= width - 1 then
    if not asked then return end
    source:fail("row_names = true needs a header with one cell less than the rows, but line %d has %d and the rows "
      .. "have %d; skip passes over a title", header.line, #header, width)
  end
  -- A single cell may be a title, and two rows count up by chance.
  local is_evident = #header > 1 and #records > 3 and not next(header.values) and not separator.is_comment(header)
    and not records[2].after_blank and numbers_the_rows(records, 2)
  if not (asked or is_evident) then return end
  table.insert(header, 1, "")
  classify(source, header)
  return header
end

local function take_sample(source)
  local first_line, given = (source.options.skip or 0) + 1, source.options.separator
  local opening = source:sample("\n", first_line)[1]
  local declared = opening and opening[1]:match "^sep=(.?)$" -- Excel's hint; a tab is trimmed away
  if declared then first_line, given = opening.line + 1, given or declared == "" and "\t" or declared end
  if not given then return first_line, separator.detect(source, first_line) end
  return first_line, given, source:sample(given, first_line)
end

---@class gtrain.Layout
---@field separator string
---@field first_line integer
---@field has_header boolean
---@field header_rows integer
---@field header? string[]
---@field width integer
---@field least integer
---@field max_rows? integer
---@field keeps_empty_rows? boolean

---@param source gtrain.Source
---@return gtrain.Layout
return function(source)
  local options = source.options
  local top_line, found, records, problem = take_sample(source)
  if #records == 0 then
    source:fail("%s", problem or options.skip and ("there is nothing below line %d"):format(options.skip)
      or "the file is empty")
  end
  for _, record in ipairs(records) do classify(source, record) end
  local short_header = name_row_column(source, records)
  local start = (options.skip or short_header) and 1 or find_start(source, records)
  local width, least = measure(table.move(records, start, #records, 1, {}), options.pad)
  local header = short_header or find_header(source, records, start, width)
  local first = header or records[start]
  if header then
    -- The header says how wide the table is, so that rows which all disagree with it are reported.
    local named = select(2, filled(header))
    width, least = math.max(#header, least <= named and width or 0), named
  end
  if first.line > records[1].line and not separator.is_comment(records[1]) then
    source:notice("the table starts at line %d; what is above it is taken for a title", first.line)
  end
  return {
    separator = found,
    -- A sample leaves out empty rows, which may come first in a table without a header or a title.
    first_line = source.keeps_empty_rows and not header and start == 1 and top_line or first.line,
    keeps_empty_rows = source.keeps_empty_rows,
    has_header = header ~= nil,
    header_rows = header and (options.header_rows or 1) or 0,
    header = header and table.move(header, 1, #header, 1, {}),
    width = width,
    least = options.pad and 1 or math.max(least, 1),
    max_rows = options.max_rows,
  }
end
