// Uses the table `orders` through node-postgres, which shares no code with libpq, and prints all that comes back.

const { Client } = require("pg");

const client = new Client();
const spring = new Date("2021-04-01T00:00:00Z");

async function show(text, values, name) {
  try {
    const { command, rowCount, fields, rows } = await client.query({ text, values, name });
    const columns = fields.map((field) => [field.name, field.dataTypeID, field.dataTypeModifier]);
    console.log(command, rowCount, JSON.stringify([columns, rows]));
  } catch (error) {
    if (error.code !== "23505") throw error;
    console.log(error.code, error.constraint);
  }
}

async function main() {
  await client.connect();
  for (let id = 197; id < 205; id++) {
    await show("SELECT * FROM orders WHERE id = $1", [id], "find");
    const sums = "SELECT customer, count(*), sum(total) FROM orders WHERE placed > $1 AND id < $2 GROUP BY 1 ORDER BY 1";
    await show(sums, [spring, id], "sums");
  }
  await show("SELECT id FROM orders WHERE id = ANY($1) AND detail @> $2 ORDER BY id", [[1, 2, 5, 201], { kind: "k1" }]);
  await show("BEGIN");
  await show("UPDATE orders SET receipt = $1, tags = $2 WHERE id = $3 RETURNING *", [Buffer.from([0, 255]), ["é"], 7]);
  await show("SAVEPOINT before");
  await show("DELETE FROM orders WHERE placed < $1", [spring]);
  await show("INSERT INTO orders SELECT * FROM orders WHERE id = $1", [150]);
  await show("ROLLBACK TO before");
  await show("DELETE FROM orders WHERE id % $1 = 0", [50]);
  await show("COMMIT");
  await show("SELECT count(*) FROM orders");
  await client.end();
}

main();
