-- Draws a figure with characters: Braille dots where each curve has a colour of its own, and markers otherwise.
local terminal = require "gtrain.terminal"

local COLOURS = { "cyan", "yellow", "magenta", "green", "red", "blue" }
local MARKERS = { "*", "o", "x", "#", "@", "%", "&" }
for letter in ("ABCDEFGHIJKLMNOPQRSTUVWXYZ"):gmatch "." do MARKERS[#MARKERS + 1] = letter end
local BRAILLE_BITS = { [0] = { [0] = 0x01, 0x08 }, { [0] = 0x02, 0x10 }, { [0] = 0x04, 0x20 }, { [0] = 0x40, 0x80 } }
local UNICODE_FRAME = { side = "│", side_tick = "┤", corner = "└", base = "─", base_tick = "┬" }
local ASCII_FRAME = { side = "|", side_tick = "+", corner = "+", base = "-", base_tick = "+" }
local USUAL_ROWS = 15

local function round(value) return math.floor(value + 0.5) end

local function nth(list, i) return list[(i - 1) % #list + 1] end

-- The dot at a point, from the top left. 0 and 1 are the middles of the outer cells, where the frame's ticks are.
local function dot_at(canvas, x, y)
  return math.floor((x * (canvas.columns - 1) + 0.5) * canvas.dots_across),
    math.floor(((1 - y) * (canvas.rows - 1) + 0.5) * canvas.dots_down)
end

local function mark(canvas, curve, x, y)
  local cell = y // canvas.dots_down * canvas.columns + x // canvas.dots_across
  canvas.dots[cell], canvas.curves[cell] = (canvas.dots[cell] or 0) | BRAILLE_BITS[y % 4][x % 2], curve
end

local function draw_run(canvas, curve, run)
  local x, y = dot_at(canvas, run.x[1], run.y[1])
  mark(canvas, curve, x, y)
  for i = 2, #run.x do
    local to_x, to_y = dot_at(canvas, run.x[i], run.y[i])
    local steps = math.max(math.abs(to_x - x), math.abs(to_y - y))
    for step = 1, steps do
      mark(canvas, curve, round(x + (to_x - x) * step / steps), round(y + (to_y - y) * step / steps))
    end
    x, y = to_x, to_y
  end
end

local function row_text(canvas, row, style)
  local cells, last = {}, 0
  for column = 1, canvas.columns do
    local cell = row * canvas.columns + column - 1
    local curve = canvas.curves[cell]
    cells[column] = curve and style(curve, canvas.dots[cell]) or " "
    if curve then last = column end
  end
  return table.concat(cells, "", 1, last)
end

-- A label that would touch the one before it is left out.
local function base_lines(ticks, columns, margin, frame)
  local base, labels = {}, ""
  for column = 1, columns do base[column] = frame.base end
  for _, tick in ipairs(ticks) do
    local column = round(tick.at * (columns - 1))
    local start = math.min(margin + 1 + column - #tick.label // 2, margin + 1 + columns - #tick.label)
    base[column + 1] = frame.base_tick
    if start > #labels then labels = labels .. (" "):rep(start - #labels) .. tick.label end
  end
  return (" "):rep(margin) .. frame.corner .. table.concat(base), labels
end

local function add_legend(lines, figure, margin, width, style)
  local line
  for i, curve in ipairs(figure.curves) do
    local item = curve.name and style(i, 0x12):rep(2) .. " " .. curve.name
    if item and line and terminal.width(lines[line] .. item) + 3 <= width then
      lines[line] = lines[line] .. "   " .. item
    elseif item then
      line = #lines + 1
      lines[line] = (" "):rep(margin + 1) .. item
    end
  end
end

---@param figure gtrain.plot.Figure
---@param width integer
---@param height? integer Rows above the base line. By default, a number that puts each tick on a row.
---@param paint gtrain.terminal.Paint
---@return string
return function(figure, width, height, paint)
  local frame = terminal.has_unicode() and UNICODE_FRAME or ASCII_FRAME
  local dotted = frame == UNICODE_FRAME and #figure.curves <= (paint == terminal.plain and 1 or #COLOURS)
  local function style(curve, dots)
    return paint(nth(COLOURS, curve), dotted and utf8.char(0x2800 + dots) or nth(MARKERS, curve))
  end

  local intervals = #figure.y.ticks - 1
  local rows, labels, margin = height or round(USUAL_ROWS / intervals) * intervals + 1, {}, 0
  for _, tick in ipairs(figure.y.ticks) do
    labels[round((1 - tick.at) * (rows - 1))], margin = tick.label, math.max(margin, #tick.label + 1)
  end
  local canvas = { rows = rows, columns = math.max(width - margin - 1, 2), dots = {}, curves = {} }
  canvas.dots_across, canvas.dots_down = dotted and 2 or 1, dotted and 4 or 1
  for i, curve in ipairs(figure.curves) do
    for _, run in ipairs(curve.runs) do draw_run(canvas, i, run) end
  end

  local function centred(text) return (" "):rep(margin + 1 + (canvas.columns - terminal.width(text)) // 2) .. text end
  local lines = { figure.title and centred(paint("bold", figure.title)) }
  lines[#lines + 1] = figure.y_label
  for row = 0, rows - 1 do
    local label = ("%" .. margin - 1 .. "s "):format(labels[row] or "")
    lines[#lines + 1] = label .. (labels[row] and frame.side_tick or frame.side) .. row_text(canvas, row, style)
  end
  local base, x_labels = base_lines(figure.x.ticks, canvas.columns, margin, frame)
  table.move({ base, x_labels, figure.x_label and centred(figure.x_label) }, 1, 3, #lines + 1, lines)
  add_legend(lines, figure, margin, width, style)
  return table.concat(lines, "\n") .. "\n"
end
