# Fans out into a job for each branch, and in again. They are stored only if this job succeeds.
for branch in north south; do
	echo '{"enqueue":{"kind":"greet","args":"'$branch'","ref":"'$branch'","batch":"report"}}' >&3
done
echo '{"enqueue":{"kind":"greet","args":"all branches","after":["north","south"],"batch":"report"}}' >&3
