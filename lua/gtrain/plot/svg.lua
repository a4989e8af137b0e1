-- Draws a figure as SVG.

-- Okabe and Ito's palette, which readers with colour blindness can tell apart. Further curves are dashed.
local COLOURS = { "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000" }
local DASHES = { "none", "6 3", "2 3" }
local CHARACTER_WIDTH, LINE_HEIGHT = 7.5, 18 -- generous for a 12 px font
local LEGEND_SAMPLE = 22
local MOST_MARKED_POINTS = 40

local ESCAPES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }

-- XML allows neither control characters nor broken UTF-8.
local function escape(text)
  if not utf8.len(text) then text = text:gsub("[\x80-\xFF]", "?") end
  return (text:gsub("[\0\1-\31]", " "):gsub("[&<>]", ESCAPES))
end

local function text_width(text) return (utf8.len(text) or #text) * CHARACTER_WIDTH end

local function colour(i) return COLOURS[(i - 1) % #COLOURS + 1] end

local function stroke(i)
  return ('fill="none" stroke="%s" stroke-width="1.8" stroke-linejoin="round" stroke-dasharray="%s"')
    :format(colour(i), DASHES[(i - 1) // #COLOURS % #DASHES + 1])
end

-- Of points in a row that share a pixel column, only the first, the extremes and the last can be seen.
local function visible_points(run, pixels)
  local kept, first = {}, 1
  while first <= #run.x do
    local column, last, lowest, highest = run.x[first] * pixels // 1, first, first, first
    while last < #run.x and run.x[last + 1] * pixels // 1 == column do
      last = last + 1
      if run.y[last] < run.y[lowest] then lowest = last elseif run.y[last] > run.y[highest] then highest = last end
    end
    for _, i in ipairs { first, math.min(lowest, highest), math.max(lowest, highest), last } do
      if kept[#kept] ~= i then kept[#kept + 1] = i end
    end
    first = last + 1
  end
  return kept
end

---@class gtrain.plot.Drawing
---@field elements string[]
---@field left number
---@field top number
---@field width number Of the area inside the axes.
---@field height number
local Drawing = {}
Drawing.__index = Drawing

function Drawing:add(format, ...) table.insert(self.elements, format:format(...)) end

function Drawing:point(x, y) return self.left + x * self.width, self.top + (1 - y) * self.height end

function Drawing:text(x, y, anchor, text, attributes)
  self:add('<text x="%.1f" y="%.1f" text-anchor="%s"%s>%s</text>', x, y, anchor, attributes or "", escape(text))
end

function Drawing:axes(figure)
  local right, bottom = self:point(1, 0)
  for _, tick in ipairs(figure.x.ticks) do
    local x = self:point(tick.at, 0)
    self:add('<path d="M%.1f %.1fV%.1f" stroke="#e4e4e4"/>', x, self.top, bottom)
    self:text(x, bottom + LINE_HEIGHT, "middle", tick.label)
  end
  for _, tick in ipairs(figure.y.ticks) do
    local _, y = self:point(0, tick.at)
    self:add('<path d="M%.1f %.1fH%.1f" stroke="#e4e4e4"/>', self.left, y, right)
    self:text(self.left - 8, y + 4, "end", tick.label)
  end
  self:add('<path d="M%.1f %.1fV%.1fH%.1f" fill="none" stroke="#444"/>', self.left, self.top, bottom, right)
end

function Drawing:captions(figure)
  local x, y = self:point(0.5, 0.5)
  if figure.title then self:text(x, 26, "middle", figure.title, ' font-size="16" font-weight="bold"') end
  if figure.x_label then self:text(x, self.top + self.height + 2 * LINE_HEIGHT + 2, "middle", figure.x_label) end
  if figure.y_label then self:text(-y, LINE_HEIGHT, "middle", figure.y_label, ' transform="rotate(-90)"') end
end

function Drawing:curve(i, curve)
  for _, run in ipairs(curve.runs) do
    local points = {}
    for _, at in ipairs(visible_points(run, self.width)) do
      local x, y = self:point(run.x[at], run.y[at])
      points[#points + 1] = ("%.1f,%.1f"):format(x, y)
      if #curve.y <= MOST_MARKED_POINTS or #run.x == 1 then
        self:add('<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"/>', x, y, colour(i))
      end
    end
    self:add('<polyline points="%s" %s/>', table.concat(points, " "), stroke(i))
  end
end

-- Beside the axes, where it can hide no curve.
function Drawing:legend(curves)
  local x, y = self:point(1, 1)
  for i, curve in ipairs(curves) do
    if curve.name then
      self:add('<path d="M%.1f %.1fh%d" %s/>', x + 16, y + 8, LEGEND_SAMPLE, stroke(i))
      self:text(x + 22 + LEGEND_SAMPLE, y + 12, "start", curve.name)
      y = y + LINE_HEIGHT
    end
  end
end

---@param figure gtrain.plot.Figure
---@param width integer
---@param height integer
---@return string
return function(figure, width, height)
  local left, right = 0, 12 + text_width(figure.x.ticks[#figure.x.ticks].label) / 2
  for _, tick in ipairs(figure.y.ticks) do left = math.max(left, text_width(tick.label)) end
  for _, curve in ipairs(figure.curves) do
    if curve.name then right = math.max(right, math.min(30 + LEGEND_SAMPLE + text_width(curve.name), width / 2)) end
  end
  left = left + 18 + (figure.y_label and LINE_HEIGHT or 0)
  local top, bottom = figure.title and 44 or 18, figure.x_label and 52 or 32
  local drawing = setmetatable({
    elements = {}, left = left, top = top, width = math.max(width - left - right, 1), height = height - top - bottom,
  }, Drawing)

  drawing:add('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" %s>',
    width, height, width, height, 'font-family="sans-serif" font-size="12" fill="#222"')
  drawing:add('<rect width="%d" height="%d" fill="white"/>', width, height)
  drawing:axes(figure)
  drawing:captions(figure)
  for i, curve in ipairs(figure.curves) do drawing:curve(i, curve) end
  drawing:legend(figure.curves)
  return table.concat(drawing.elements, "\n") .. "\n</svg>\n"
end
