-- The prompt's behaviour. src/cli/repl.c reads the lines and calls these functions.
local completion = require "gtrain.repl.completion"
local gt = require "gtrain"
local help = require "gtrain.help"
local inspect = require "gtrain.repl.inspect"
local scope = require "gtrain.repl.scope"
local terminal = require "gtrain.terminal"

local repl = {}

local pending = {} -- the lines of an unfinished entry
local remember ---@type fun(line: string)

local function columns() return terminal.columns(io.stdout) or 80 end

local function complain(message, traceback)
  local paint = terminal.painter(io.stderr)
  io.stdout:flush()
  io.stderr:write(paint("red", message), "\n", traceback and paint("dim", traceback) .. "\n" or "")
end

local function is_unfinished(problem) return problem ~= nil and problem:sub(-#"<eof>") == "<eof>" end

-- An expression gives its values, unless a semicolon ends it.
local function compile(text)
  text = text:gsub("^=", "return ")
  local expression, expression_problem = scope.compile("return " .. text)
  if expression and not text:find ";%s*$" then return expression end
  local statements, problem = scope.compile(text)
  if statements or expression then return statements or expression end
  return nil, is_unfinished(expression_problem) and expression_problem or problem
end

-- The user's own functions that were running, if the error did not come straight from the entry.
local function traceback_above(entry)
  local lines = {}
  for level = 3, 40 do
    local frame = debug.getinfo(level, "Slnf")
    if not frame or frame.func == entry or frame.func == xpcall then break end
    if frame.currentline > 0 and not frame.source:find "^=%[gtrain%]" then
      local place = frame.what == "main" and "the main chunk" or frame.name and ("'%s'"):format(frame.name)
      lines[#lines + 1] = ("  %s:%d: in %s"):format(frame.short_src, frame.currentline, place or "a function")
    end
  end
  return #lines > 0 and table.concat(lines, "\n") or nil
end

local function show(...)
  local texts, separator = table.pack(...), "\t"
  if texts.n == 0 then return end
  rawset(_G, "_", (...))
  for i = 1, texts.n do
    texts[i] = inspect(texts[i], columns() - 1)
    if texts[i]:find "\n" or #texts[i] * texts.n > columns() then separator = "\n" end
  end
  io.stdout:write(table.concat(texts, separator), "\n")
end

local function run(entry, text)
  local traceback
  local succeeded, problem = xpcall(function() show(entry()) end, function(problem)
    traceback = traceback_above(entry)
    return problem
  end)
  if succeeded then return end
  if problem == "interrupted!" and terminal.columns(io.stderr) then io.stderr:write "\n" end -- past the echoed ^C
  local meant = type(problem) == "string" and completion.correct(text, problem)
  if meant then problem = ("%s; did you mean '%s'?"):format(problem, meant) end
  complain(inspect(problem, columns() - 1), traceback)
end

local function bytecode(text)
  local chunk = load("return " .. text) or load(text)
  return chunk and string.dump(chunk, true)
end

-- Dashes may also be part of a string, which the bytecode shows.
local function without_comments(text)
  local code, meaning = text:gsub(" *%-%-[^\n]*", ""), bytecode(text)
  return meaning and bytecode(code) == meaning and code or text
end

-- An entry comes back from the history as one line, where joining cannot change its meaning.
local function add_to_history(lines)
  local text = #lines > 1 and without_comments(table.concat(lines, "\n")) or lines[1]
  if not (text:find "%-%-" or text:find "%[=*%[" or text:find "\\") then lines = { (text:gsub("\n%s*", " ")) } end
  for _, line in ipairs(lines) do
    if line:find "%S" then remember(line) end
  end
end

-- `?name` describes the value of a variable, or else looks the words up.
local function compile_question(topic)
  return function()
    local value = completion.evaluate(topic)
    help.show(value ~= nil and type(value) ~= "string" and value or topic ~= "" and topic or nil)
  end
end

---@param add_line fun(line: string) Adds to the history.
---@param on_terminal boolean
---@param can_edit boolean
function repl.start(add_line, on_terminal, can_edit)
  remember = add_line
  for name, value in pairs { gt = gt, help = gt.help } do
    if rawget(_G, name) == nil then rawset(_G, name, value) end
  end
  if not on_terminal then return end
  io.stdout:write("The module is in gt. ? gives help, ", can_edit and "Tab completes" or "line editing is off",
    ", Ctrl-D leaves.\n")
end

---@return string
function repl.prompt()
  if #pending > 0 then return tostring(rawget(_G, "_PROMPT2") or "..> ") end
  return tostring(rawget(_G, "_PROMPT") or "gt> ")
end

---Takes a line, and runs the entry if the line completes it.
---@param line string
function repl.feed(line)
  local lines = pending
  pending = {}
  lines[#lines + 1] = line:gsub("\r?\n$", "")
  local text = table.concat(lines, "\n")
  local topic = text:match "^%s*%?%s*(.-)%s*$" or text:match "^%s*([%w_.:]+)%?%s*$"
  if text == "help" and scope.value "help" == gt.help then topic = "" end
  if (text == "exit" or text == "quit") and scope.value(text) == nil then text = '"Ctrl-D or os.exit() leaves."' end
  local entry, problem
  if topic then entry = compile_question(topic) else entry, problem = compile(text) end
  if is_unfinished(problem) then
    pending = lines
    return
  end
  add_to_history(lines)
  if entry then run(entry, text) else complain(problem) end
end

function repl.cancel() pending = {} end

function repl.finish()
  if #pending > 0 then complain(select(2, compile(table.concat(pending, "\n")))) end
end

---@param text string The line up to the cursor.
---@return string? insertion
---@return string? listing The choices, when there is nothing to insert.
function repl.complete(text)
  return completion.complete(table.concat(pending, "\n") .. "\n" .. text, columns() - 1)
end

return repl
