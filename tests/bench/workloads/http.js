// http.js SIZE LIMIT: a JSON server and its clients on loopback, in one process. A round is 1,000 requests.
// LIMIT is a number of rounds, or seconds with an "s". Prints the rounds done.
const crypto = require("crypto");
const http = require("http");

const [size, limit] = process.argv.slice(2);
const connections = 10 * size;
const agent = new http.Agent({ keepAlive: true, maxSockets: connections });

const server = http.createServer((request, response) => {
  const id = Number(new URL(request.url, "http://localhost").searchParams.get("id"));
  const items = Array.from({ length: 20 * size }, (_, i) => ({ id: id + i, name: `item ${(id * i) % 97}` }));
  const body = JSON.stringify(items.sort((a, b) => a.name.localeCompare(b.name)));
  response.setHeader("etag", crypto.createHash("sha1").update(body).digest("hex"));
  response.end(body);
});

function get(id) {
  return new Promise((resolve, reject) => {
    const target = { host: "127.0.0.1", port: server.address().port, path: `/items?id=${id}`, agent };
    http.get(target, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk));
      response.on("end", () => resolve(JSON.parse(Buffer.concat(chunks))));
    }).on("error", reject);
  });
}

async function client() {
  for (let id = 0; id < 1000 / connections; id++) await get(id);
}

server.listen(0, "127.0.0.1", async () => {
  let rounds = 0;
  for (; limit.endsWith("s") ? process.uptime() < parseFloat(limit) : rounds < limit; rounds++) {
    await Promise.all(Array.from({ length: connections }, client));
  }
  console.log(rounds);
  process.exit();
});
