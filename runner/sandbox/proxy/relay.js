// The relay, for an image that has Node.js. relay.rs describes the frames.
const open = new Map();
let latest = 0;
let heard = Buffer.alloc(0);

function frame(number, bytes) {
  const head = Buffer.alloc(8);
  head.writeUInt32BE(number, 0);
  head.writeUInt32BE(bytes.length, 4);
  process.stdout.write(Buffer.concat([head, bytes]));
}

function accept(client) {
  const number = ++latest;
  const end = () => frame(number, Buffer.alloc(0));
  open.set(number, client);
  frame(number, Buffer.from([client.localPort >> 8, client.localPort & 255]));
  client.on("data", (bytes) => frame(number, bytes)).on("end", end).on("error", end);
  client.on("close", () => open.delete(number));
}

const listen = (port) =>
  new Promise((done) =>
    require("net").createServer({ allowHalfOpen: true }, accept).on("error", done).listen(port, "127.0.0.1", done),
  );
Promise.all(process.argv.slice(1).map(Number).map(listen)).then(() =>
  require("fs").writeFileSync("/tmp/.proctor-relay", ""),
);

process.stdin.on("end", () => process.exit());
process.stdin.on("data", (bytes) => {
  heard = Buffer.concat([heard, bytes]);
  while (heard.length >= 8 && heard.length >= 8 + heard.readUInt32BE(4)) {
    const client = open.get(heard.readUInt32BE(0));
    const body = heard.subarray(8, 8 + heard.readUInt32BE(4));
    heard = heard.subarray(8 + body.length);
    if (client) body.length ? client.write(body) : client.end();
  }
});
