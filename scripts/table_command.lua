-- The command line that tabular.lua and predict.lua share: words, then options of gt.data.csv as --NAME VALUE.
local command = {}

local LISTS = { drop = true, categorical = true, na = true, units = true }
local SWITCHES = { classify = true, pad = true, quiet = true, row_names = true }
local COUNTS = { skip = true, max_rows = true, header_rows = true, splits = true, seed = true }
local SPELLINGS = { header = { ["true"] = true, ["false"] = false }, separator = { ["\\t"] = "\t", tab = "\t" } }

local function value_of(name, text)
  if COUNTS[name] then return math.tointeger(tonumber(text)) or error(("--%s needs a whole number"):format(name), 0) end
  local spelled = (SPELLINGS[name] or {})[text]
  if spelled == nil then return text end
  return spelled
end

local function parse(arguments)
  local words, options, at = {}, {}, 1
  while arguments[at] do
    local name, value = arguments[at]:match "^%-%-([^=]+)=?(.*)$"
    name = name and name:gsub("-", "_")
    if not name then
      words[#words + 1] = arguments[at]
    elseif SWITCHES[name] or name == "help" then
      options[name] = value ~= "false"
    else
      if value == "" then value, at = arguments[at + 1] or error(arguments[at] .. " needs a value", 0), at + 1 end
      if LISTS[name] then
        options[name] = options[name] or {}
        table.insert(options[name], value)
      else
        options[name] = value_of(name, value)
      end
    end
    at = at + 1
  end
  return words, options
end

---Calls `main` with the options and then two or three words. A failure is one message, without a traceback.
---@param usage string
---@param main fun(options: table, ...: string)
function command.run(usage, main)
  local succeeded, message = pcall(function()
    local words, options = parse(arg)
    if options.help or words[1] == "-h" then return io.write(usage) end
    if #words < 2 or #words > 3 then
      io.stderr:write(usage)
      os.exit(2)
    end
    main(options, table.unpack(words))
  end)
  if succeeded then return end
  message = tostring(message):gsub("^[^\n]-%.lua:%d+: ", "")
  io.stderr:write(arg[0]:match "[^/]*$", ": ", message, "\n")
  if message:find "%l = " then io.stderr:write "(Here an option such as `drop = \"id\"` is written --drop id.)\n" end
  os.exit(1)
end

return command
