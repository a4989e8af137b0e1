-- The steps that reading a training file and reading a file like it have in common.
local column = require "gtrain.data.column"
local core = require "gtrain.core"

local encode = {}

local MOST_NAMED = 5

-- A name without the line breaks, padding and no-break spaces that depend on how it was saved.
local function tidy_name(name) return name:gsub("\u{a0}", " "):gsub("[ \t\r\n]+", " "):match "^ ?(.-) ?$" end

---Every column of the file. One without a name is called "column N", and a repeated name gains its position.
---@param source gtrain.Source
---@return gtrain.Column[] columns
---@return fun(name: string): gtrain.Column? find By exact name, or else the only one that differs just in spelling.
function encode.columns(source)
  local columns, by_name, by_fold, header = {}, {}, {}, source.layout.header or {}
  for position = 1, source.layout.width do
    local name = tidy_name(header[position] or "")
    local self = { position = position, unnamed = name == "", name = name == "" and "column " .. position or name }
    if by_name[self.name] then by_name[self.name].twin = position end
    while by_name[self.name] do self.name = ("%s (%d)"):format(self.name, position) end
    columns[position], by_name[self.name] = self, self
    local folded = column.fold(self.name)
    by_fold[folded] = by_fold[folded] == nil and self
  end
  return columns, function(name) return by_name[tidy_name(name)] or by_fold[column.fold(name)] or nil end
end

---@param columns gtrain.Column[]
---@param wanted fun(self: gtrain.Column): any
---@return gtrain.Column[]
function encode.filter(columns, wanted)
  local kept = {}
  for _, self in ipairs(columns) do
    if wanted(self) then kept[#kept + 1] = self end
  end
  return kept
end

---The first few names, for a message.
---@param columns { name: string }[]
---@param most? integer
function encode.list_names(columns, most)
  local names = {}
  for i = 1, math.min(#columns, most or MOST_NAMED) do names[i] = columns[i].name end
  return table.concat(names, ", ") .. (#columns > #names and (" and %d more"):format(#columns - #names) or "")
end

local function by_position(columns)
  local plan = {}
  for _, self in ipairs(columns) do plan[self.position] = self end
  return plan
end

---Reads the file once, and gives each column its findings.
---@param source gtrain.Source
---@param columns gtrain.Column[]
---@return table outcome `rows`, and `left_out` if any were.
function encode.survey(source, columns)
  local outcome = core.csv_survey(source.reader, source.layout, by_position(columns))
  for _, self in ipairs(columns) do self.seen = outcome[self.position] end
  return outcome
end

---@param list (string|number)[]
---@return table<string|number, integer>
function encode.positions(list)
  local positions = {}
  for i, item in ipairs(list) do positions[item] = i end
  return positions
end

---The number that each of a text column's words spells, or nil unless all spell one. 5, 5.0 and 5,0 are one class.
---@param source gtrain.Source
---@param self gtrain.Column
---@return table<string, number>?
function encode.numbers_by_word(source, self)
  local numbers, comma = {}, source.options.decimal == ","
  for _, word in ipairs(self.seen.words) do comma = comma or source:kind(word) == "comma" end
  for _, word in ipairs(self.seen.words) do
    local value = select(comma and 3 or 2, source:kind(word))
    -- Past 2^53, different codes would round to the same number.
    if value ~= value or math.abs(value) >= 2 ^ 53 then return nil end
    numbers[word] = math.tointeger(value) or value
  end
  return numbers
end

---Raises for `missing = "error"`, and otherwise says what stands in for the missing cells.
---@param source gtrain.Source
---@param features gtrain.Column[]
---@param mean string What to call a column's mean.
function encode.report_missing(source, features, mean)
  local lacking, cells, first, has_text = encode.filter(features, column.first_blank), 0, nil, false
  for _, self in ipairs(lacking) do
    cells, has_text = cells + column.blanks(self), has_text or self.as_text or false
    if not first or column.first_blank(self).line < column.first_blank(first).line then first = self end
  end
  if not first or source.options.missing == "nan" then return end
  if source.options.missing == "error" then
    source:fail('%s is missing; the option missing = "mean" would fill it in',
      column.place(first, column.first_blank(first)))
  end
  source:notice("%d missing cell%s (%s; first at line %d): a number takes %s%s", cells, cells == 1 and "" or "s",
    encode.list_names(lacking), column.first_blank(first).line, mean, has_text and ", a category is all zeros" or "")
end

local function lay_out(columns)
  local names = {}
  for _, self in ipairs(columns) do
    self.offset = #names
    if not self.categories then names[#names + 1] = self.name end
    for _, category in ipairs(self.categories or {}) do
      local spelled = math.type(category) == "float" and core.format_number(category) or category
      names[#names + 1] = self.name .. "=" .. spelled
    end
  end
  return names
end

---Reads the file once more, into tensors. Afterwards a column's findings are its unknown words.
---@param source gtrain.Source
---@param features gtrain.Column[]
---@param targets gtrain.Column[]
---@param rows integer
---@return gtrain.DataSet
function encode.fill(source, features, targets, rows)
  local data = { features = lay_out(features) }
  data.x = core.zeros { rows, #data.features }
  local plan = by_position(features)
  for i, self in ipairs(targets) do plan[self.position], self.offset = self, i - 1 end
  if #targets > 0 then
    local dtype = targets[1].as_text and "int32" or "float32"
    data.y = core.zeros(#targets == 1 and rows or { rows, #targets }, { dtype = dtype })
  end
  local outcome = core.csv_fill(source.reader, source.layout, plan, data.x, data.y)
  for _, self in ipairs(features) do self.seen = outcome[self.position] end
  return data
end

---Maps the words of a text column to its categories, which may be numbers spelled in several ways.
---@param self gtrain.Column
---@param numbers? table<string, number>
function encode.map_words(self, numbers)
  local positions = encode.positions(self.categories)
  self.positions = numbers and {} or positions
  for word, value in pairs(numbers or {}) do self.positions[word] = positions[value] end
end

return encode
