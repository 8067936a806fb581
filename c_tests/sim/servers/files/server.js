const fs = require('fs/promises');
require('http')
    .createServer(async (request, reply) => reply.end(await fs.readFile('.' + request.url)))
    .listen(80);
