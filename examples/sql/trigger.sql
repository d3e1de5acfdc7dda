-- Every new patron is greeted, whichever program inserts the row.
create temporary table patron (id serial primary key, name text not null);

create function pg_temp.greet_patron() returns trigger language plpgsql as $$
begin
    perform warren.enqueue('greet', to_json(new.name), key => 'patron:' || new.id, batch => 'patrons');
    return null;
end $$;

create trigger greet after insert on patron for each row execute function pg_temp.greet_patron();

insert into patron (name) values ('first patron'), ('second patron');

begin;
insert into patron (name) values ('nobody');
rollback;
