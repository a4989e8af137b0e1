-- Reads a training file: decides what each column is, and records that as the encoding.
local check = require "gtrain.check"
local column = require "gtrain.data.column"
local core = require "gtrain.core"
local encode = require "gtrain.data.encode"

local MOST_LISTED = 40

local function find_column(source, columns, by_name, option, reference)
  local what = source.what .. ": " .. option
  if type(reference) == "number" then
    return columns[check.integer(reference, what)]
      or source:fail("%s is column %d, but the table has %d", option, reference, #columns)
  end
  check.that(type(reference) == "string", reference, what, "a column's name or position, or a list of them")
  local found = by_name(reference)
  if found and found.twin then
    source:fail("columns %d and %d are both called '%s'; give %s as a position", found.position, found.twin,
      reference, option)
  elseif not found and not source.layout.has_header then
    source:fail("%s is '%s', but no header was found; give a position, or the option header or skip", option, reference)
  elseif not found and #columns > MOST_LISTED then
    source:fail("%s: no column is called '%s'; there are %s", option, reference,
      encode.list_names(columns, MOST_LISTED))
  elseif not found then
    local names = {}
    for i, self in ipairs(columns) do names[i] = self.name end
    core.check_choice(reference, what, names)
  end
  return found
end

---The columns that an option names, as a list and as a set.
local function pick(source, columns, by_name, option)
  local given, list, set = source.options[option], {}, {}
  for _, reference in ipairs(type(given) == "table" and given or { given }) do
    local found = find_column(source, columns, by_name, option, reference)
    if not set[found] then list[#list + 1], set[found] = found, true end
  end
  return list, set
end

local function joined(first, second)
  return table.move(second, 1, #second, #first + 1, table.move(first, 1, #first, 1, {}))
end

local function survey(source, columns)
  local outcome = encode.survey(source, columns)
  local left_out = outcome.left_out
  if outcome.rows == 0 and left_out then
    source:fail("no row is left: each lacks %s", source.options.missing == "drop" and "a cell" or "its target")
  elseif outcome.rows == 0 then
    source:fail("there are no rows%s", source.layout.has_header and "; if the header is one, give header = false" or "")
  end
  return outcome
end

-- Empty columns, and the row numbers that pandas and R write without a name, carry nothing.
local function carries_nothing(source, self, rows)
  if column.is_empty(self) then
    if not self.unnamed then source:notice("%s is empty, and is left out", column.place(self)) end
    return true
  end
  if self.position == 1 and self.unnamed and source.layout.has_header and self.seen.counts_rows and rows > 1 then
    source:notice "column 1 has no name and only numbers the rows, and is left out"
    return true
  end
end

-- Surveys the columns, and again if what the first survey shows changes how cells or rows count.
local function find_kinds(source, features, targets)
  local used = joined(features, targets)
  local outcome, again = survey(source, used), false
  features = encode.filter(features, function(self) return not carries_nothing(source, self, outcome.rows) end)
  if #features == 0 then source:fail "no column is left for x; was the separator missed? An option sets it" end
  for _, self in ipairs(used) do
    if not self.as_text and column.holds_text(self) then
      self.as_text, again = true, again or column.is_mixed(self) or self.required and outcome.left_out ~= nil
    end
  end
  for _, self in ipairs(source.options.missing == "drop" and features or {}) do
    self.required, again = true, again or column.blanks(self) > 0
  end
  return features, again and survey(source, used) or outcome
end

local function find_categories(source, self, was_asked_for)
  column.check_categories(source, self, was_asked_for)
  local numbers = encode.numbers_by_word(source, self)
  self.categories = numbers and {} or self.seen.words
  local listed = {}
  for _, value in pairs(numbers or {}) do
    if not listed[value] then self.categories[#self.categories + 1], listed[value] = value, true end
  end
  if numbers then table.sort(self.categories) end
  encode.map_words(self, numbers)
end

-- With classify, a target of numbers is read as text, so a stray word there would become a class.
local function check_classes(source, self)
  local strays = {}
  for _, word in ipairs(self.seen.words) do
    if source:kind(word) == "word" then strays[#strays + 1] = word end
  end
  if #strays == 1 and #self.seen.words > 2 then
    source:fail("%s holds '%s' among numbers. Mend it, or give na = { \"%s\" } if it means missing, or "
      .. "categorical = %s", column.place(self), strays[1], strays[1], column.reference(self))
  end
end

local function describe(columns)
  local entries = {}
  for i, self in ipairs(columns) do
    entries[i] = { name = self.name, position = self.position, mean = self.mean, categories = self.categories }
  end
  return entries
end

local function choose_columns(source)
  local options = source.options
  local columns, by_name = encode.columns(source)
  local targets, is_target = pick(source, columns, by_name, "target")
  local _, is_dropped = pick(source, columns, by_name, "drop")
  local categorical, is_categorical = pick(source, columns, by_name, "categorical")
  if options.classify and #targets ~= 1 then source:fail("classify needs one target, got %d", #targets) end
  for _, self in ipairs(targets) do
    if is_dropped[self] then source:fail("%s is both the target and dropped", column.place(self)) end
    self.is_target, self.required, self.as_text = true, options.missing ~= "error", options.classify
  end
  for _, self in ipairs(categorical) do self.as_text = true end
  local features = encode.filter(columns, function(self) return not is_target[self] and not is_dropped[self] end)
  return features, targets, is_categorical
end

---@param source gtrain.Source
---@return gtrain.DataSet
return function(source)
  local options = source.options
  local candidates, targets, is_categorical = choose_columns(source)
  local features, outcome = find_kinds(source, candidates, targets)
  local used = joined(features, targets)
  for _, self in ipairs(used) do
    if self.is_target and self.as_text and #targets > 1 then
      source:fail("%s holds text; several targets must all be numbers", column.place(self, self.seen.word))
    end
    if self.is_target and options.classify and not is_categorical[self] then check_classes(source, self) end
    if self.as_text then
      find_categories(source, self, is_categorical[self] or self.is_target and options.classify or false)
    else
      column.check_numbers(source, self)
    end
  end
  local decimal = column.settle_numbers(source, encode.filter(used, function(self) return not self.as_text end))
  if outcome.left_out then
    local count, lack = outcome.left_out.count, options.missing == "drop" and "cell" or "target"
    source:notice("dropped %d row%s with a missing %s (first at line %d)", count, count == 1 and "" or "s", lack,
      outcome.left_out.line)
  end
  encode.report_missing(source, used, "its column's mean")
  for _, self in ipairs(options.missing == "nan" and {} or features) do self.stand_in = self.mean end

  local data = encode.fill(source, features, targets, outcome.rows)
  local classes = targets[1] and targets[1].categories
  data.classes = classes and table.move(classes, 1, #classes, 1, {})
  local width = source.layout.least
  for _, self in ipairs(used) do width = math.max(width, self.position) end
  ---@diagnostic disable-next-line: missing-fields
  data.encoding = {
    features = describe(features), targets = describe(targets), header = source.layout.has_header, width = width,
    decimal = decimal,
  }
  return data
end
