// node chdb.js NPM-PREFIX FOLDER
// Puts the embedded engine behind the part of ClickHouse's HTTP interface that profctl uses. Prints its port.
const fs = require('node:fs');
const http = require('node:http');
const {buffer} = require('node:stream/consumers');

const [prefix, folder] = process.argv.slice(2);
const {Session} = require(`${prefix}/node_modules/chdb`);
const session = new Session(`${folder}/data`);

async function execute(parameters, body)
{
    let sql = parameters.get('query');
    if (sql) {
        fs.writeFileSync(`${folder}/rows.gz`, body);
        sql = sql.replace('FORMAT', `FROM INFILE '${folder}/rows.gz' FORMAT`);
    }
    session.query(`USE ${parameters.get('database') ?? 'default'}`);
    return (await session.queryAsync(sql ?? body.toString(), {format : 'RowBinary'})).bytes();
}

const server = http.createServer(async (request, response) => {
    try {
        response.end(
            await execute(new URL(request.url, 'http://127.0.0.1').searchParams, await buffer(request)));
    } catch (error) {
        response.writeHead(500).end(error.message);
    }
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.resume().on('end', () => process.exit());
