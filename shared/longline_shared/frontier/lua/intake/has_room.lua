-- Whether this shard has room for seeds that can as well wait where they are. The margin lets a
-- batch that has been taken go in whole.
--
-- args: room (see ../include/room.lua)

local MARGIN = 0.95

return commit(require('room').make() <= MARGIN)
