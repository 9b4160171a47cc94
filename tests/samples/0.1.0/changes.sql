-- What happened to it afterwards. This leaves tombstones, and files of two schema versions.
DELETE FROM sample WHERE id % 101 = 0;
ALTER TABLE sample RENAME kind TO category;
ALTER TABLE sample ALTER id TYPE bigint;
ALTER TABLE sample DROP gone, ADD note text;
INSERT INTO sample (id, at, category, note) VALUES (5000000000, '2021-02-20', 'late', 'new');
