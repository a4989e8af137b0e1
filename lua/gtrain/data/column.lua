-- What the survey of a column says about it: numbers or categories, and under which decimal mark.
local core = require "gtrain.core"

---A column of the file. src/bind/csv.c reads the fields from `as_text` on.
---@class gtrain.Column
---@field name string
---@field position integer
---@field unnamed? boolean
---@field seen table The survey's findings: for each kind of cell, how many there were and the first.
---@field categories? (string|number)[]
---@field mean? number
---@field as_text? boolean
---@field required? boolean
---@field is_target? boolean
---@field decimal_comma? boolean
---@field offset? integer
---@field stand_in? number
---@field positions? table

local column = {}

local NUMBER_KINDS = { "whole", "point", "comma", "ambiguous_point", "ambiguous_comma", "huge" }
local MANY_CATEGORIES, MOST_CATEGORIES = 100, 10000
-- Text is an id when it has this many different values, and they are this share of the rows.
local FEWEST_IDS, ID_SHARE = 10, 0.8
-- Numbers of this many rows are no accident, even among more words.
local MANY_NUMBERS = 20
local LONGEST_AMOUNT = 48
local CURRENCIES = { "$", "€", "£", "¥", "₹", "%" }

local function count(self, kind) return self.seen[kind] and self.seen[kind].count or 0 end

---@param self gtrain.Column
function column.numbers(self)
  local total = 0
  for _, kind in ipairs(NUMBER_KINDS) do total = total + count(self, kind) end
  return total
end

---@param self gtrain.Column
function column.blanks(self) return count(self, "missing") + count(self, "placeholder") end

---@param self gtrain.Column
function column.is_empty(self) return column.numbers(self) + count(self, "word") == 0 end

---@param self gtrain.Column
---@return table? sighting
function column.first_blank(self)
  local missing, placeholder = self.seen.missing, self.seen.placeholder
  if missing and placeholder and placeholder.line < missing.line then return placeholder end
  return missing or placeholder
end

---How an option names the column.
---@param self gtrain.Column
function column.reference(self) return self.unnamed and tostring(self.position) or '"' .. self.name .. '"' end

---@param self gtrain.Column
---@param sighting? table
function column.place(self, sighting)
  return (sighting and ("line %d, "):format(sighting.line) or "") .. "column " .. self.position
    .. (self.unnamed and "" or (" (%s)"):format(self.name))
end

---Whether words outweigh the numbers.
---@param self gtrain.Column
function column.holds_text(self)
  local numbers, words = column.numbers(self), count(self, "word")
  local is_one_marker = #self.seen.words == 1 and (numbers >= MANY_NUMBERS or self.seen.point or self.seen.comma)
  return words > numbers and not is_one_marker
end

---Whether the survey took some cells for something other than words.
---@param self gtrain.Column
function column.is_mixed(self) return column.numbers(self) + count(self, "placeholder") > 0 end

-- What surrounds the number in a text such as "$1,200", "12 kg" or "(3.5)"; nil for any other text.
local function decoration(text)
  if #text > LONGEST_AMOUNT then return nil end
  local before, after = text:match "^([^0-9]*)[0-9][0-9.,' ]*([^0-9]*)$"
  if not before then return nil end
  before = before:gsub("[-+ .]", "")
  for _, sign in ipairs(CURRENCIES) do
    if before == sign and after == "" then return sign end
  end
  if before == "" or before == "(" and after == ")" then return before .. after end
end

-- A unit beside every number would otherwise make one category of each amount.
local function refuse_decorated(source, self)
  local words, counts, commonest = self.seen.words, { [""] = 0 }, ""
  for _, word in ipairs(words) do
    local unit = decoration(word)
    if unit and unit ~= "" then
      counts[unit] = (counts[unit] or 0) + 1
      if counts[unit] > counts[commonest] then commonest = unit end
    end
  end
  if counts[commonest] < 3 or 2 * counts[commonest] <= #words then return end
  local advice = ('To read them as numbers give units = { "%s" }; otherwise give'):format(commonest)
  if commonest == "()" or commonest == "-" then advice = "Put the minus sign before a negative number, or give" end
  source:fail("%s holds '%s', and most of the column is numbers written that way. %s categorical = %s",
    column.place(self, self.seen.word), self.seen.word.text, advice, column.reference(self))
end

local function narrow(wide) return string.char(utf8.codepoint(wide) - 0xfee0) end

local function lower(letter) return string.char(letter:byte() + 32) end

---A text without what may differ between two spellings of it: letter case and width, the kind of gap, a last period,
---and how an accent is stored. It is only for comparing.
---@param text string
---@return string
function column.fold(text)
  return (text:gsub("\xef\xbc[\x81-\xbf]", narrow):gsub("\xef\xbd[\x80-\x9e]", narrow):gsub("[A-Z]", lower)
    :gsub("[a-z]\xcc[\x80-\xbf]", "\1"):gsub("[\xc3-\xc5][\x80-\xbf]", "\1"):gsub("[ \t\n_]+", ""):gsub("%.$", ""))
end

local function notice_doubtful(source, self)
  local by_fold = {}
  for _, word in ipairs(self.seen.words) do
    local folded = column.fold(word)
    if by_fold[folded] and #word > 2 then
      return source:notice("%s holds both '%s' and '%s', which count as two categories", column.place(self),
        by_fold[folded], word)
    end
    by_fold[folded] = word
  end
  local total = by_fold.total or by_fold["total:"] or by_fold.grandtotal
  if total then
    source:notice("%s holds '%s'; if that is a last row of sums, max_rows leaves it out", column.place(self), total)
  end
end

---@param source gtrain.Source
---@param self gtrain.Column
---@param was_asked_for boolean
function column.check_categories(source, self, was_asked_for)
  local different, rows = #self.seen.words, count(self, "word")
  if not was_asked_for then refuse_decorated(source, self) end
  local remedy = self.is_target and "Is it the right target?" or "Leave it out with drop = " .. column.reference(self)
  if self.seen.too_many_words then
    source:fail("%s has more than %d different values (the limit is %d), like an id or free text. %s",
      column.place(self), different, MOST_CATEGORIES, remedy)
  elseif not was_asked_for and not self.is_target and different >= FEWEST_IDS and different >= ID_SHARE * rows then
    source:fail("%s has %d different values in %d rows, like an id. %s, or keep it with categorical = %s",
      column.place(self), different, rows, remedy, column.reference(self))
  elseif not was_asked_for and not self.is_target and different > MANY_CATEGORIES then
    source:notice("%s becomes %d one-hot columns; drop = %s leaves it out", column.place(self), different,
      column.reference(self))
  end
  notice_doubtful(source, self)
end

---@param source gtrain.Source
---@param self gtrain.Column
function column.check_numbers(source, self)
  local word, huge = self.seen.word, self.seen.huge
  if word then
    local remedies = ('give na = { "%s" } if it means missing'):format(word.text)
    if source.layout.has_header and word.line == source.layout.first_line + 1 then
      remedies = remedies .. ", or header_rows = 2 if the line holds units"
    end
    if not source.options.like then remedies = remedies .. ", or categorical = " .. column.reference(self) end
    source:fail("%s holds '%s' in a column of numbers%s. Mend it, or %s", column.place(self, word), word.text,
      word.count > 1 and (" (%d cells are not numbers)"):format(word.count) or "", remedies)
  end
  if huge then source:fail("%s holds %s, which does not fit float32", column.place(self, huge), huge.text) end
end

-- The mark that settles a number such as 1,234 in a column that shows no mark of its own.
local function mark_from_context(source, self, shown, fallback)
  local separator, comma = source.layout.separator, self.seen.ambiguous_comma
  if shown.point ~= shown.comma then return shown.point and "." or "," end
  if separator == "," and not shown.comma or separator ~= ";" and not comma and not shown.comma then return "." end
  if fallback and not shown.point then return fallback end
  local sighting = comma or self.seen.ambiguous_point
  local _, with_point, with_comma = source:kind(sighting.text)
  source:fail("%s holds %s, which is %s with decimal = \".\" and %s with decimal = \",\"; give one of them",
    column.place(self, sighting), sighting.text, core.format_number(with_point), core.format_number(with_comma))
end

local function choose_mark(source, self, shown, fallback)
  local seen, given = self.seen, source.options.decimal
  local wrong = given and seen[given == "." and "comma" or "point"]
  if wrong then
    source:fail("%s holds '%s', which is not a number with decimal = \"%s\"", column.place(self, wrong),
      wrong.text, given)
  elseif seen.point and seen.comma then
    local usual, odd = seen.point, seen.comma
    if odd.count > usual.count then usual, odd = odd, usual end
    source:fail("%s holds '%s', but line %d holds '%s'; a column must keep to one decimal mark",
      column.place(self, odd), odd.text, usual.line, usual.text)
  end
  local own = given or seen.point and "." or seen.comma and ","
  if own or not (seen.ambiguous_point or seen.ambiguous_comma) then return own end
  return mark_from_context(source, self, shown, fallback)
end

---Settles the decimal mark and the mean of each column of numbers.
---@param source gtrain.Source
---@param columns gtrain.Column[]
---@param fallback? string The mark of the training file.
---@return string? mark The file's mark, if it shows one.
function column.settle_numbers(source, columns, fallback)
  local shown, file_mark = { point = false, comma = false }, nil
  for _, self in ipairs(columns) do
    shown.point, shown.comma = shown.point or self.seen.point ~= nil, shown.comma or self.seen.comma ~= nil
  end
  for _, self in ipairs(columns) do
    local mark = choose_mark(source, self, shown, fallback)
    self.decimal_comma, file_mark = mark == ",", file_mark or mark
    self.mean = self.seen[self.decimal_comma and "comma_sum" or "point_sum"] / column.numbers(self)
  end
  return file_mark
end

return column
