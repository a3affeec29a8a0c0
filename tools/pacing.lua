-- Quarto reads a page's executed output as soon as pandoc has finished the page before it.
-- So pandoc is held here until `pacing.py` says that the next page is ready.

local folder = os.getenv("BOOK_PACING")
local part = pandoc.path.filename(pandoc.system.get_working_directory())

local function exists(name)
  local file = io.open(pandoc.path.join({ folder, name }))
  return file and file:close()
end

while not exists("after-" .. part .. "-" .. PANDOC_STATE.output_file) do
  assert(exists("executing"), "The next page could not be executed.")
  pandoc.pipe(os.getenv("BOOK_PYTHON"), { "-S", "-c", "import time; time.sleep(0.3)" }, "")
end
