/* A workload for SQLite that makes the same calls in every run: no file, no clock and no random numbers. */

#include <stdio.h>

#include "sqlite3.h"

static const char WORKLOAD[] =
    "create table customer(id integer primary key, name text unique, city text);"
    "create table sale(id integer primary key, customer references customer, amount real, note text);"
    "create table audit(sale, before, after);"
    "create trigger changed after update on sale"
    "  begin insert into audit values(old.id, old.amount, new.amount); end;"
    "pragma foreign_keys = on;"
    "begin;"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 300)"
    "  insert into customer select i, printf('name %04d', i * 7 % 1009), 'city ' || i % 13 from n;"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)"
    "  insert into sale select i, i * 31 % 300 + 1, i * 17 % 997 / 4.0,"
    "    json_object('n', i, 'pad', hex(zeroblob(i % 40))) from n;"
    "commit;"
    "create index by_customer on sale(customer, amount);"
    "analyze;"
    "select city, count(*), sum(amount) from sale join customer on customer.id = customer"
    "  group by city order by 3 desc;"
    "select name, rank() over (order by total desc) from"
    "  (select name, sum(amount) total from customer left join sale on customer.id = customer group by 1)"
    "  limit 10;"
    "select count(*) from sale where note ->> 'n' % 7 = 0 and note like '%0000%';"
    "select id from sale where amount > 240 except select id from sale where customer > 20 order by 1;"
    "savepoint attempt;"
    "delete from sale where id % 3 = 0;"
    "rollback to attempt;"
    "update sale set amount = amount * 1.1 where id % 5 = 0;"
    "release attempt;"
    "alter table customer add column born default '2000-02-29';"
    "select count(*), date(max(born), '+1 year'), (select total(after - before) from audit) from customer;"
    "pragma integrity_check;"
    "drop table audit;";

static int print_row(void *unused, int columns, char **values, char **names) {
    (void)unused, (void)names;
    for (int column = 0; column < columns; column++) printf("%s|", values[column] ? values[column] : "null");
    return puts("") < 0;
}

int main(void) {
    sqlite3 *database;
    int status = sqlite3_open(":memory:", &database);
    if (status == SQLITE_OK) status = sqlite3_exec(database, WORKLOAD, print_row, NULL, NULL);
    if (status != SQLITE_OK) fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    sqlite3_close(database);
    return status;
}
