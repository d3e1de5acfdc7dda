-- A small library. The titles are real; patrons are only numbers.
create table biblio (id int primary key, title text not null, copies int not null);

create table hold (
    id        serial primary key,
    biblio_id int not null references biblio,
    patron    int not null,
    urgent    boolean not null default false,
    suspended boolean not null default false
);

-- What staff pick from the shelves. Only the rebuild job writes it.
create table holds_queue (
    biblio_id int not null references biblio,
    position  int not null,
    hold_id   int not null,
    fill_now  boolean not null,
    primary key (biblio_id, position)
);

insert into biblio (id, title, copies) values
    (1, 'Pride and Prejudice', 3), (2, 'Frankenstein', 2), (3, 'Moby-Dick', 1), (4, 'Middlemarch', 1),
    (5, 'Don Quixote', 2), (6, 'War and Peace', 1), (7, 'Jane Eyre', 4), (8, 'The Time Machine', 2),
    (9, 'Dracula', 3), (10, 'Treasure Island', 2), (11, 'The Odyssey', 5), (12, 'Crime and Punishment', 1),
    (13, 'Little Women', 3), (14, 'Great Expectations', 2), (15, 'The Trial', 1), (16, 'Madame Bovary', 1),
    (17, 'Wuthering Heights', 2), (18, 'The Tale of Genji', 1), (19, 'Candide', 2), (20, 'Walden', 1);
