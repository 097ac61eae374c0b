// With no argument, an HTTP server on loopback that prints its port; with that port, its clients.
const http = require('http');
const crypto = require('crypto');

function render(url) {
  const items = Array.from({ length: 40 }, (_, id) => ({ id, path: `${url.pathname}/${id}` }));
  return JSON.stringify(items.filter((item) => /\d$/.test(item.path)));
}

async function handle(request, response) {
  const body = render(await new URL(request.url, 'http://localhost'));
  response.setHeader('ETag', crypto.createHash('sha1').update(body).digest('hex'));
  response.end(body);
}

if (process.argv[2]) {
  const options = { host: '127.0.0.1', port: process.argv[2], path: '/a?b', agent: new http.Agent({ keepAlive: true }) };
  const ask = () => http.get(options, (response) => response.resume().on('end', ask));
  for (let i = 0; i < 16; i++) ask();
} else {
  const server = http.createServer(handle).listen(0, '127.0.0.1', () => console.log(server.address().port));
  process.on('SIGTERM', () => process.exit());
}
