const assert = require('assert');
const {lo, eth0} = require('os').networkInterfaces();
assert.deepEqual(lo.map(it => it.cidr), ['127.0.0.1/8', '::1/128']);
assert.deepEqual(eth0.map(it => [it.cidr, it.mac]), [['127.1.0.2/16', '02:00:7f:01:00:02']]);
