-- A pandoc filter that reduces a rendered page to what a notebook needs: prose and code cells.

local INSTALL = [[
This is a page of the book *Fit, Score, Shrink*. Install `fitscore` as the book's home page says,
and run the cells from the top.
]]

local function has(element, class)
  return element.classes:includes(class)
end

local function captions(output)
  local found = pandoc.Blocks({})
  output:walk({
    Figure = function(figure)
      found:extend(figure.caption.long)
    end,
  })
  return found
end

-- The reader will make the outputs again, but the prose refers to them by their captions.
local without_outputs = {
  traverse = "topdown",
  Div = function(div)
    if has(div, "cell-output") or (has(div, "cell") and has(div, "quarto-float")) then
      return pandoc.BlockQuote(captions(div)), false
    end
  end,
}

local as_plain_markdown = {
  Span = function(span)
    if has(span, "math") then
      local kind = has(span, "display") and "DisplayMath" or "InlineMath"
      return pandoc.Math(kind, pandoc.utils.stringify(span))
    end
    return has(span, "screen-reader-only") and {} or span.content
  end,
  Link = function(link)
    -- Links within the site lead nowhere from a downloaded file.
    return link.target:match("^https?://") and pandoc.Link(link.content, link.target) or link.content
  end,
  Note = function(note)
    return { " (" } .. pandoc.utils.blocks_to_inlines(note.content) .. { ")" }
  end,
  Header = function(header)
    return pandoc.Header(header.level, header.content)
  end,
  BlockQuote = function(quote)
    return #quote.content == 0 and {} or nil
  end,
  Figure = function(figure)
    return figure.caption.long .. figure.content
  end,
  Div = function(div)
    if has(div, "cell-code") then
      return pandoc.Div(div.content, { class = "cell code" })
    elseif has(div, "callout-title-container") then
      return pandoc.Para(pandoc.Strong(pandoc.utils.blocks_to_inlines(div.content)))
    elseif div.identifier == "refs" then
      return { pandoc.Header(2, "References") } .. div.content
    elseif has(div, "csl-entry") then
      return pandoc.Para(pandoc.utils.blocks_to_inlines(div.content))
    end
    return div.content
  end,
}

function Pandoc(page)
  local blocks = page.blocks:walk(without_outputs):walk(as_plain_markdown)
  blocks:insert(2, pandoc.read(INSTALL).blocks[1])
  return pandoc.Pandoc(blocks)
end
