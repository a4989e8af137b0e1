-- What a stream can show: its width, colours and characters beyond ASCII.
local core = require "gtrain.core"

local terminal = {}

local STYLES = { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, blue = 34, magenta = 35, cyan = 36 }

local function setting(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---The width of a terminal that can redraw a line; nil for any other stream.
---@param stream file*
---@return integer?
function terminal.columns(stream)
  return setting "TERM" ~= "dumb" and core.terminal_columns(stream) or nil
end

---@return boolean
function terminal.has_unicode()
  local locale = setting "LC_ALL" or setting "LC_CTYPE" or setting "LANG" or ""
  return locale:lower():find "utf%-?8" ~= nil
end

---@alias gtrain.terminal.Paint fun(style: string, text: string): string

---@type gtrain.terminal.Paint
function terminal.plain(_, text) return text end

local function coloured(style, text)
  return text == "" and text or ("\27[%dm%s\27[0m"):format(STYLES[style], text)
end

---A function that styles text, if the stream is a terminal and NO_COLOR is not set.
---@param stream file*
---@return gtrain.terminal.Paint
function terminal.painter(stream)
  return terminal.columns(stream) and not setting "NO_COLOR" and coloured or terminal.plain
end

---How many columns the text takes, counting one for a character.
---@param text string
---@return integer
function terminal.width(text)
  text = text:gsub("\27%[%d*m", "")
  return utf8.len(text) or #text
end

return terminal
